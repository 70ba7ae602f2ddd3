// Arithmetic that the box formulas share, on a number or a SIMD vector.
#pragma once

#include <type_traits>

#include "core/math.h"

namespace warpbox {

template <class V>
WARPBOX_INLINE V clamp(V value, V low, V high) {
  return min(max(value, low), high);
}

// grad / divisor, but 0 for a divisor so near to 0 that the result, or a sum of many, could
// overflow. That infinity would later be multiplied by a side of 0, and give NaN.
template <class V>
WARPBOX_INLINE V gradient_ratio(V grad, V divisor) {
  using Real = ScalarOf<V>;
  constexpr auto kLeastDivisor = static_cast<Real>(std::is_same_v<Real, float> ? 1e-30 : 1e-290);
  if constexpr (std::is_floating_point_v<V>) {
    return divisor < kLeastDivisor ? V{} : ratio(grad, divisor);
  } else {
    return divisor < kLeastDivisor ? V{} : grad / divisor;
  }
}

}  // namespace warpbox
