// An arctangent that rounds alike on every back end, which the C library's would not.
#pragma once

#include <type_traits>

#include "core/math.h"

namespace warpbox {

// atan2(y, x) for y >= 0 and x >= 0, to within two units in the last place.
template <class V>
WARPBOX_INLINE V first_quadrant_atan2(V y, V x) {
  using T = ScalarOf<V>;
  constexpr T kEighthTurn = 0.78539816339744831;
  constexpr T kTanSixteenthTurn = 0.41421356237309503;
  const V low = min(x, y);
  const V high = max(x, y);
  const auto shifted = low > high * kTanSixteenthTurn;
  const V t = ratio(shifted ? low - high : low, shifted ? low + high : high);

  // Chebyshev fits of (atan(t) / t - 1) / t² in t², for |t| <= tan(π/8).
  const V square = t * t;
  V series;
  if constexpr (std::is_same_v<T, float>) {
    constexpr T kFit[] = {-0.064519282F, 0.10743731F, -0.14263956F, 0.19999540F, -0.33333332F};
    series = splat<V>(kFit[0]);
    WARPBOX_UNROLL
    for (int term = 1; term < 5; ++term) series = series * square + kFit[term];
  } else {
    constexpr T kFit[] = {-0.01917688711906226, 0.03923165829558719,  -0.0508544973794026,
                          0.0585814891280221,   -0.06664511447381948, 0.07692183190826087,
                          -0.09090904578123903, 0.11111111015256361,  -0.14285714284666542,
                          0.1999999999999552,   -0.3333333333333333};
    series = splat<V>(kFit[0]);
    WARPBOX_UNROLL
    for (int term = 1; term < 11; ++term) series = series * square + kFit[term];
  }
  const V small = t + t * square * series;
  const V angle = shifted ? small + kEighthTurn : small;
  return y > x ? 2 * kEighthTurn - angle : angle;
}

}  // namespace warpbox
