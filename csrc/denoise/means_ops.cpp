// non_local_means and non_local_means_color. Their images are integers, so they have no gradient.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <string_view>

#include "bridge/autograd.h"
#include "bridge/define.h"
#include "bridge/execute.h"
#include "denoise/operators.h"

namespace warpbox {
namespace {

int radius_of(const Checks& checks, const char* name, int64_t side, int most_radius) {
  if (side < 1 || side / 2 > most_radius) {
    checks.fail_value(name, c10::str("be 1 to ", 2 * most_radius + 1), c10::str(side));
  }
  return static_cast<int>(side / 2);
}

// Returns the number of channels.
int64_t check_images(const Checks& checks, const Tensor& images, int64_t least_channels) {
  if (images.scalar_type() != at::kByte) {
    checks.fail("images", "be uint8",
                dtype_name(images.scalar_type()) +
                    ". For values in [0, 1], pass warpbox.scale(images, 255, dtype=torch.uint8)");
  }
  const auto fits = [&](int64_t dim) {
    if (images.dim() < 3) return false;
    const int64_t size = images.sym_size(dim).guard_int(__FILE__, __LINE__);
    return size >= least_channels && size <= NonLocalMeans::kMostChannels;
  };
  if (fits(-3)) return images.sym_size(-3).guard_int(__FILE__, __LINE__);
  const char* remedy = fits(-1) ? ". For [..., H, W, C], pass images.movedim(-1, -3)"
                       : least_channels == 1 && images.dim() >= 2
                           ? ". To denoise each plane by itself, pass images.unsqueeze(-3)"
                           : "";
  checks.fail("images",
              c10::str("have shape [..., C, H, W] with ", least_channels == 1 ? "1 to " : "",
                       NonLocalMeans::kMostChannels, " channels"),
              c10::str(images.sym_sizes(), remedy));
}

// From [..., C, H, W] to [N, H, W, C]. A contiguous tensor is never copied.
Tensor as_batch(const Tensor& images) {
  return images.reshape({-1, images.size(-3), images.size(-2), images.size(-1)}).movedim(1, 3);
}

// The same pixels with their channels in the opposite order, unless `keep`.
template <class Data>
View<4, Data> reversed_unless(bool keep, View<4, Data> images) {
  if (keep) return images;
  images.data = images.sliced(3, images.size[3] - 1, 1).data;
  images.stride[3] = -images.stride[3];
  return images;
}

Tensor non_local_means(const Tensor& images, double h, int64_t search_window, int64_t block_size,
                       std::string_view border, bool weigh_distance) {
  const Checks checks("non_local_means", "images", images);
  const int64_t channels = check_images(checks, images, 1);
  const auto mode = checks.one_of<Border>("border", border,
                                          {{"reflect", Border::kReflect101},
                                           {"symmetric", Border::kReflect},
                                           {"replicate", Border::kReplicate},
                                           {"circular", Border::kWrap},
                                           {"zeros", Border::kZero}});
  const NonLocalMeans plan =
      plan_means(checks, "h", {h, search_window, block_size, mode, weigh_distance}, channels);
  Tensor out = allocate(images.sym_sizes(), at::kByte, images);
  if (!nothing_to_compute(out)) non_local_means_into(as_batch(images), as_batch(out), plan);
  return out;
}

Tensor non_local_means_color(const Tensor& images, double h_lightness, double h_color,
                             int64_t search_window, int64_t block_size, bool bgr) {
  const Checks checks("non_local_means_color", "images", images);
  check_images(checks, images, 3);
  const auto lightness =
      plan_means(checks, "h_lightness", {h_lightness, search_window, block_size}, 1);
  const auto colour = plan_means(checks, "h_color", {h_color, search_window, block_size}, 2);
  Tensor out = allocate(images.sym_sizes(), at::kByte, images);
  if (nothing_to_compute(out)) return out;
  non_local_means_color_into(as_batch(images), as_batch(out), bgr, lightness, colour);
  return out;
}

}  // namespace

NonLocalMeans plan_means(const Checks& checks, const char* h_name, const MeansOptions& options,
                         int64_t channels) {
  const double h = options.h;
  if (h < 0 || !std::isfinite(h))
    checks.fail_value(h_name, "be finite and not negative", c10::str(h));
  NonLocalMeans job{};
  job.search_radius =
      radius_of(checks, "search_window", options.search_window, NonLocalMeans::kMostSearchRadius);
  job.block_radius =
      radius_of(checks, "block_size", options.block_size, NonLocalMeans::kMostBlockRadius);
  job.border = options.border;
  // With only itself in its window, a pixel is copied.
  if (h == 0) job.search_radius = job.block_radius = 0;

  const double block_side = 2 * job.block_radius + 1;
  const double block_elements = static_cast<double>(channels) * block_side * block_side;
  // At this steepness, a difference of 1 already leaves no weight.
  constexpr double kSteepest = 1000;
  job.per_difference =
      static_cast<float>(-std::min(kSteepest, std::numbers::log2e / (h * h * block_elements)));
  const auto search_side = static_cast<float>(2 * job.search_radius + 1);
  if (options.weigh_distance) {
    job.per_distance = -std::numbers::log2e_v<float> / (search_side * search_side);
  }
  return job;
}

void non_local_means_into(const Tensor& from, const Tensor& to, NonLocalMeans plan) {
  plan.from = view_of<4>(from);
  plan.to = mutable_view_of<4>(to);
  execute(to.device(), plan);
}

void non_local_means_color_into(const Tensor& from, const Tensor& to, bool bgr,
                                const NonLocalMeans& lightness, const NonLocalMeans& colour) {
  // 8-bit Lab cannot hold every colour, so even the way there and back would change the image.
  if (lightness.search_radius == 0 && colour.search_radius == 0) {
    to.copy_(from);
    return;
  }
  const Tensor planes =
      allocate({2, from.size(0), 3, from.size(1), from.size(2)}, at::kByte, from).movedim(2, 4);
  const Tensor noisy = planes[0];
  const Tensor clean = planes[1];
  execute(to.device(), ConvertLab{reversed_unless(bgr, view_of<4>(from)), mutable_view_of<4>(noisy),
                                  /*to_lab=*/true});
  non_local_means_into(noisy.narrow(3, 0, 1), clean.narrow(3, 0, 1), lightness);
  non_local_means_into(noisy.narrow(3, 1, 2), clean.narrow(3, 1, 2), colour);
  execute(to.device(), ConvertLab{view_of<4>(clean), reversed_unless(bgr, mutable_view_of<4>(to)),
                                  /*to_lab=*/false});
}

TORCH_LIBRARY_FRAGMENT(warpbox, library) {
  define<non_local_means>(
      library,
      "non_local_means(Tensor images, float h, int search_window=21, int block_size=7, "
      "str border='reflect', bool weigh_distance=False) -> Tensor");
  define<non_local_means_color>(
      library,
      "non_local_means_color(Tensor images, float h_lightness, float h_color, "
      "int search_window=21, int block_size=7, bool bgr=False) -> Tensor");
}

TORCH_LIBRARY_IMPL(warpbox, Autograd, library) {
  never_differentiate(library, "non_local_means");
  never_differentiate(library, "non_local_means_color");
}

}  // namespace warpbox
