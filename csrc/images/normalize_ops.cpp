// flip_normalize.
#include <optional>

#include "bridge/autograd.h"
#include "bridge/checks.h"
#include "bridge/define.h"
#include "bridge/execute.h"
#include "core/tiles.h"
#include "images/formulas.h"
#include "images/jobs.h"
#include "images/normalization.h"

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

Tensor flip_normalize(const Tensor& images, at::ArrayRef<double> mean, at::ArrayRef<double> std,
                      const std::optional<Tensor>& hflip, const std::optional<Tensor>& vflip,
                      at::ScalarType dtype, bool channels_last) {
  const Checks checks("flip_normalize", "images", images);
  constexpr const char* kPattern = "[N, C, H, W] or [C, H, W]";
  if (images.dim() != 3) checks.rank("images", images, kPattern, 4);
  const c10::SymIntArrayRef shape = images.sym_sizes();
  const Statistics statistics{mean, std};
  const Flips flips{hflip, vflip};
  statistics.check(checks, "images", kPattern, images);
  flips.check(checks, shape.slice(0, shape.size() - 3));
  checks.one_dtype_of("dtype", dtype, {at::kHalf, at::kBFloat16, at::kFloat, at::kDouble});

  Tensor out = allocate_images(shape, dtype, channels_last, images);
  if (nothing_to_compute(out)) return out;

  FlipNormalize job{{}, {}, flips.horizontal(), flips.vertical()};
  const int64_t channels = images.size(-3);
  for (int64_t first = 0; first < channels; first += FlipNormalize::kMostChannels) {
    const int64_t count = tile_extent(channels, first, FlipNormalize::kMostChannels);
    for (int64_t channel = 0; channel < count; ++channel) {
      job.offset[channel] = statistics.offset(first + channel, images.scalar_type());
      job.factor[channel] = statistics.factor(first + channel, images.scalar_type());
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
