// flip_normalize.
#include <cmath>
#include <optional>

#include "adapter/autograd.h"
#include "adapter/checks.h"
#include "adapter/define.h"
#include "adapter/execute.h"
#include "image/formulas.h"
#include "image/jobs.h"

namespace warpbox {
namespace {

bool has_dense_rows(const Tensor& images) {
  return images.stride(3) == 1 || images.size(3) == 1 || is_interleaved(view_of<4>(images));
}

// `job` has its masks.
void normalize_into(const Tensor& images, const Tensor& out, at::ArrayRef<double> mean,
                    at::ArrayRef<double> std, FlipNormalize job) {
  const Tensor from = has_dense_rows(images) ? images : images.contiguous();
  const Tensor to = has_dense_rows(out) ? out : allocate(out.sym_sizes(), out.scalar_type(), out);
  job.from = view_of<4>(from);
  job.to = view_of<4>(to);
  const double full = images.scalar_type() == at::kByte ? 255 : 1;
  for (size_t channel = 0; channel < mean.size(); ++channel) {
    job.offset[channel] = mean[channel] * full;
    job.factor[channel] = 1 / (std[channel] * full);
  }
  execute(out.device(), job);
  if (!to.is_same(out)) out.copy_(to);
}

Tensor flip_normalize(const Tensor& images, at::ArrayRef<double> mean, at::ArrayRef<double> std,
                      const std::optional<Tensor>& hflip, const std::optional<Tensor>& vflip,
                      at::ScalarType dtype, bool channels_last) {
  const Checks checks("flip_normalize", "images", images);
  checks.typed("images", images, {at::kByte, at::kHalf, at::kBFloat16, at::kFloat, at::kDouble});
  checks.rank("images", images, "[N, C, H, W]", 4);
  for (const auto& [name, numbers] : {std::pair("mean", mean), std::pair("std", std)}) {
    if (expect(images.sym_size(1).sym_eq(std::ssize(numbers)))) continue;
    checks.fail_value(name, c10::str("have a number for each of ", images.sym_size(1), " channels"),
                      c10::str(numbers));
  }
  if (std::ranges::find(std, 0.0) != std.end())
    checks.fail_value("std", "not hold a 0", c10::str(std));
  for (const auto& [name, mask] : {std::pair("hflip", &hflip), std::pair("vflip", &vflip)}) {
    if (!*mask) continue;
    checks.typed(name, **mask, {at::kBool});
    checks.shape(name, **mask, {images.sym_size(0)});
  }
  checks.one_dtype_of("dtype", dtype, {at::kHalf, at::kBFloat16, at::kFloat, at::kDouble});

  const c10::SymIntArrayRef shape = images.sym_sizes();
  Tensor out =
      channels_last
          ? allocate(shape, {shape[1] * shape[2] * shape[3], 1, shape[1] * shape[3], shape[1]},
                     dtype, images)
          : allocate(shape, dtype, images);
  if (nothing_to_compute(out)) return out;

  const FlipNormalize job{{},
                          {},
                          {view_of<1>(hflip.value_or(Tensor())), false},
                          {view_of<1>(vflip.value_or(Tensor())), false}};
  const int64_t channels = images.size(1);
  for (int64_t first = 0; first < channels; first += FlipNormalize::kMostChannels) {
    const int64_t count = tile_extent(channels, first, FlipNormalize::kMostChannels);
    const auto group = [&](const Tensor& whole) {
      return count == channels ? whole : whole.narrow(1, first, count);
    };
    normalize_into(group(images), group(out), mean.slice(first, count), std.slice(first, count),
                   job);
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
