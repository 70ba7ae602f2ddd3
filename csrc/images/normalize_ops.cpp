// flip_normalize.
#include <cmath>
#include <optional>

#include "bridge/autograd.h"
#include "bridge/checks.h"
#include "bridge/define.h"
#include "bridge/execute.h"
#include "core/tiles.h"
#include "images/formulas.h"
#include "images/jobs.h"

namespace warpbox {
namespace {

bool has_dense_rows(const Tensor& images) {
  return images.stride(-1) == 1 || images.size(-1) == 1 || is_interleaved(view_of<4>(images));
}

// `job` has all but its images.
void normalize_into(const Tensor& images, const Tensor& out, FlipNormalize& job) {
  const Tensor from = has_dense_rows(images) ? images : images.contiguous();
  const Tensor to = has_dense_rows(out) ? out : allocate(out.sym_sizes(), out.scalar_type(), out);
  job.from = view_of<4>(from);
  job.to = mutable_view_of<4>(to);
  execute(out.device(), job);
  if (!to.is_same(out)) out.copy_(to);
}

Tensor allocate_interleaved(const Tensor& like, at::ScalarType type) {
  const c10::SymInt channels = like.sym_size(-3);
  const c10::SymInt row = channels * like.sym_size(-1);
  const Shape strides{row * like.sym_size(-2), 1, row, channels};
  return allocate(like.sym_sizes(), c10::SymIntArrayRef(strides).slice(4 - like.dim()), type, like);
}

// A number for each channel settles where the channels are. Without that, go by the shape.
void check_channels_first(const Checks& checks, const Tensor& images, int64_t numbers) {
  constexpr int64_t kMostColours = 4;
  const auto holds = [](const c10::SymBool& condition) { return TORCH_GUARD_OR_FALSE(condition); };
  const c10::SymIntArrayRef sizes = images.sym_sizes().slice(images.dim() - 3);
  const bool channels_last =
      numbers == 1 ? holds(sizes[0].sym_gt(kMostColours)) && holds(sizes[1].sym_gt(kMostColours)) &&
                         holds(sizes[2].sym_le(kMostColours))
                   : holds(sizes[0].sym_ne(numbers)) && holds(sizes[2].sym_eq(numbers));
  if (!channels_last) return;
  checks.fail_value("images", "have shape [N, C, H, W] or [C, H, W]",
                    c10::str(images.sym_sizes(),
                             ", which looks like [..., H, W, C]. Pass images.movedim(-1, -3), "
                             "which copies nothing"));
}

void check_statistic(const Checks& checks, const char* name, at::ArrayRef<double> numbers,
                     const Tensor& images) {
  const c10::SymInt channels = images.sym_size(-3);
  if (numbers.size() != 1 && !expect(channels.sym_eq(std::ssize(numbers)))) {
    checks.fail_value(name, c10::str("be one number, or one for each of ", channels, " channels"),
                      c10::str(numbers));
  }
  // Far above any mean or std of values in [0, 1], and far below a photograph's in [0, 255].
  constexpr double kMost = 4;
  const auto too_large = [](double number) { return std::abs(number) > kMost; };
  if (images.scalar_type() == at::kByte && std::ranges::any_of(numbers, too_large)) {
    checks.fail_value(name, "suit values in [0, 1], as uint8 images are divided by 255 first",
                      c10::str(numbers, ". Divide mean and std by 255"));
  }
}

Tensor flip_normalize(const Tensor& images, at::ArrayRef<double> mean, at::ArrayRef<double> std,
                      const std::optional<Tensor>& hflip, const std::optional<Tensor>& vflip,
                      at::ScalarType dtype, bool channels_last) {
  const Checks checks("flip_normalize", "images", images);
  checks.typed("images", images, {at::kByte, at::kHalf, at::kBFloat16, at::kFloat, at::kDouble});
  if (images.dim() != 3) checks.rank("images", images, "[N, C, H, W] or [C, H, W]", 4);
  const c10::SymIntArrayRef shape = images.sym_sizes();
  check_channels_first(checks, images, std::max(std::ssize(mean), std::ssize(std)));
  check_statistic(checks, "mean", mean, images);
  check_statistic(checks, "std", std, images);
  if (std::ranges::find(std, 0.0) != std.end())
    checks.fail_value("std", "not hold a 0", c10::str(std));
  for (const auto& [name, mask] : {std::pair("hflip", &hflip), std::pair("vflip", &vflip)}) {
    if (!*mask) continue;
    checks.typed(name, **mask, {at::kBool});
    if ((*mask)->dim() > 0) checks.shape(name, **mask, shape.slice(0, shape.size() - 3));
  }
  checks.one_dtype_of("dtype", dtype, {at::kHalf, at::kBFloat16, at::kFloat, at::kDouble});

  Tensor out = channels_last ? allocate_interleaved(images, dtype) : allocate(shape, dtype, images);
  if (nothing_to_compute(out)) return out;

  FlipNormalize job{{},
                    {},
                    {view_of<1>(hflip.value_or(Tensor())), false},
                    {view_of<1>(vflip.value_or(Tensor())), false}};
  const double full = images.scalar_type() == at::kByte ? 255 : 1;
  const int64_t channels = images.size(-3);
  for (int64_t first = 0; first < channels; first += FlipNormalize::kMostChannels) {
    const int64_t count = tile_extent(channels, first, FlipNormalize::kMostChannels);
    for (int64_t channel = 0; channel < count; ++channel) {
      job.offset[channel] = mean[mean.size() == 1 ? 0 : first + channel] * full;
      job.factor[channel] = 1 / (std[std.size() == 1 ? 0 : first + channel] * full);
    }
    const auto group = [&](const Tensor& whole) {
      return count == channels ? whole : whole.narrow(-3, first, count);
    };
    normalize_into(group(images), group(out), job);
  }
  return out;
}

constexpr Operator<flip_normalize> kFlipNormalize{"flip_normalize"};

auto save_normalize(const Tensor& /*out*/, const Tensor& images, at::ArrayRef<double> mean,
                    at::ArrayRef<double> std, const std::optional<Tensor>& hflip,
                    const std::optional<Tensor>& vflip, at::ScalarType /*dtype*/,
                    bool /*channels_last*/) {
  const bool interleaved =
      TORCH_GUARD_OR_FALSE(images.sym_stride(-3).sym_lt(images.sym_stride(-1)));
  return std::tuple(std::vector(mean.size(), 0.0), std, hflip, vflip, images.scalar_type(),
                    interleaved);
}

// The gradient is the same flips and division, with no mean, into the images' dtype and layout.
constexpr auto kNormalizeGradients = [](const Tensor& grad, auto /*needed*/, const auto&... saved) {
  return Gradients{kFlipNormalize(grad, saved...)};
};

}  // namespace

TORCH_LIBRARY_FRAGMENT(warpbox, library) {
  define<flip_normalize>(
      library,
      "flip_normalize(Tensor images, float[] mean, float[] std, Tensor? hflip=None, "
      "Tensor? vflip=None, ScalarType dtype=float, bool channels_last=False) -> Tensor");
}

TORCH_LIBRARY_IMPL(warpbox, Autograd, library) {
  differentiate(library, kFlipNormalize, save_normalize, kNormalizeGradients);
}

}  // namespace warpbox
