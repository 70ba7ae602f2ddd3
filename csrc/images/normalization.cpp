#include "images/normalization.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace warpbox {
namespace {

// A number for each channel settles where the channels are. Without that, go by the shape.
void check_channels_first(const Checks& checks, const char* name, const char* pattern,
                          const Tensor& images, int64_t numbers) {
  constexpr int64_t kMostColours = 4;
  const auto holds = [](const c10::SymBool& condition) { return TORCH_GUARD_OR_FALSE(condition); };
  const c10::SymIntArrayRef sizes = images.sym_sizes().slice(images.dim() - 3);
  const bool channels_last =
      numbers == 1 ? holds(sizes[0].sym_gt(kMostColours)) && holds(sizes[1].sym_gt(kMostColours)) &&
                         holds(sizes[2].sym_le(kMostColours))
                   : holds(sizes[0].sym_ne(numbers)) && holds(sizes[2].sym_eq(numbers));
  if (!channels_last) return;
  checks.fail_value(name, c10::str("have shape ", pattern),
                    c10::str(images.sym_sizes(), ", which looks like [..., H, W, C]. Pass ", name,
                             ".movedim(-1, -3), which copies nothing"));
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

double in_stored_units(at::ArrayRef<double> numbers, int64_t channel, at::ScalarType type) {
  return numbers[numbers.size() == 1 ? 0 : channel] * (type == at::kByte ? 255 : 1);
}

}  // namespace

void Statistics::check(const Checks& checks, const char* name, const char* pattern,
                       const Tensor& images) const {
  checks.typed(name, images, {at::kByte, at::kHalf, at::kBFloat16, at::kFloat, at::kDouble});
  check_channels_first(checks, name, pattern, images, std::max(std::ssize(mean), std::ssize(std)));
  check_statistic(checks, "mean", mean, images);
  check_statistic(checks, "std", std, images);
  if (std::ranges::find(std, 0.0) != std.end())
    checks.fail_value("std", "not hold a 0", c10::str(std));
}

double Statistics::offset(int64_t channel, at::ScalarType type) const {
  return in_stored_units(mean, channel, type);
}

double Statistics::factor(int64_t channel, at::ScalarType type) const {
  return 1 / in_stored_units(std, channel, type);
}

void Flips::check(const Checks& checks, c10::SymIntArrayRef samples) const {
  for (const auto& [name, mask] : {std::pair("hflip", &hflip), std::pair("vflip", &vflip)}) {
    if (!*mask) continue;
    checks.typed(name, **mask, {at::kBool});
    if ((*mask)->dim() > 0) checks.shape(name, **mask, samples);
  }
}

Tensor allocate_images(c10::SymIntArrayRef shape, at::ScalarType type, bool channels_last,
                       const Tensor& like) {
  if (!channels_last) return allocate(shape, type, like);
  const c10::SymIntArrayRef image = shape.slice(shape.size() - 3);
  const c10::SymInt row = image[0] * image[2];
  const Shape strides{row * image[1], 1, row, image[0]};
  return allocate(shape, c10::SymIntArrayRef(strides).slice(4 - shape.size()), type, like);
}

}  // namespace warpbox
