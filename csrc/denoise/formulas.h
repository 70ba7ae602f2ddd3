// The mathematics of non-local means.
#pragma once

#include <cstdint>

#include "core/math.h"
#include "denoise/jobs.h"
#include "denoise/powers.h"

namespace warpbox {

// The row or column that stands at `place`, however far outside the image, or -1 for a zero.
WARPBOX_INLINE int64_t inside(int64_t place, int64_t size, Border border) {
  if (place >= 0 && place < size) return place;
  if (border == Border::kZero) return -1;
  if (border == Border::kReplicate || size == 1) return place < 0 ? 0 : size - 1;
  const int64_t repeated_edge = border == Border::kReflect ? 1 : 0;
  const int64_t period = border == Border::kWrap ? size : 2 * (size - 1 + repeated_edge);
  const int64_t phase = (place % period + period) % period;
  return phase < size ? phase : period - repeated_edge - phase;
}

// Weights stop at 2 to this power. That is nothing beside a pixel's own weight of 1, and smaller
// ones would lead to subnormal numbers, which are slow.
constexpr float kLeastExponent = -60;

WARPBOX_INLINE float distance_exponent(const NonLocalMeans& job, int dy, int dx) {
  return job.per_distance * static_cast<float>(dy * dy + dx * dx);
}

template <class V>
WARPBOX_INLINE V block_weight(V difference, float per_difference, float of_distance) {
  const V exponent = multiply_add(difference, splat<V>(per_difference), splat<V>(of_distance));
  return power_of_two(max(exponent, splat<V>(kLeastExponent)));
}

}  // namespace warpbox
