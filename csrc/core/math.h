// Arithmetic on a type V that is a number in a CUDA thread and a vector of numbers on the CPU.
//
// Formulas written with these functions, the operators and `?:` serve both. The build never fuses a
// multiplication with an addition unasked, so a formula rounds in the same way on every back end.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/portability.h"
#ifdef WARPBOX_ISA
#include "core/cpu/instructions.h"
#endif

namespace warpbox {

template <class V>
struct ScalarOfImpl {
  using Type = V;
};
template <class V>
  requires requires(V vector) { vector[0]; }
struct ScalarOfImpl<V> {
  using Type = std::remove_cvref_t<decltype(V{}[0])>;
};
template <class V>
using ScalarOf = typename ScalarOfImpl<V>::Type;

template <class V, class Number>
WARPBOX_INLINE V splat(Number value) {
  return static_cast<ScalarOf<V>>(value) - V{};
}

// If an argument of min or max is NaN, either argument may come back.
template <class V>
WARPBOX_INLINE V min(V a, V b) {
#ifdef WARPBOX_X86
  if constexpr (requires { native_min(a, b); }) return native_min(a, b);
#endif
  return a < b ? a : b;
}
template <class V>
WARPBOX_INLINE V max(V a, V b) {
#ifdef WARPBOX_X86
  if constexpr (requires { native_max(a, b); }) return native_max(a, b);
#endif
  return a > b ? a : b;
}
#ifdef __CUDA_ARCH__
WARPBOX_INLINE float min(float a, float b) { return fminf(a, b); }
WARPBOX_INLINE float max(float a, float b) { return fmaxf(a, b); }
#endif

template <class V>
WARPBOX_INLINE V clamp_keeping_nan(V value, V low, V high) {
#ifdef WARPBOX_X86
  // These give their second argument if either is NaN.
  if constexpr (requires { native_min(low, high); })
    return native_min(high, native_max(low, value));
#endif
  return value < low ? low : (value > high ? high : value);
}

// a * b + c, with one rounding where the hardware has that.
template <class V>
WARPBOX_INLINE V multiply_add(V a, V b, V c) {
#ifdef __CUDA_ARCH__
  return ::fma(a, b, c);
#elif defined(WARPBOX_ISA)
  if constexpr (requires { native_fma(a, b, c); }) return native_fma(a, b, c);
  return a * b + c;
#else
  return std::fma(a, b, c);
#endif
}

template <class V>
WARPBOX_INLINE auto is_nan(V value) {
  return value != value;  // NOLINT(misc-redundant-expression)
}

// Whether a comparison holds in any lane of a vector, or for a number at all.
template <class Mask>
WARPBOX_INLINE bool any_lane(Mask mask) {
  if constexpr (std::is_integral_v<Mask>) {
    return mask;
  } else {
#ifdef WARPBOX_ISA
    return lane_bits(mask) != 0;
#endif
  }
}

// The quotient, or 0 if the divisor is 0.
template <class V>
WARPBOX_INLINE V ratio(V dividend, V divisor) {
  if constexpr (std::is_floating_point_v<V>) {
    // A GPU divides in software, and most pairs of boxes do not overlap.
    if (dividend == 0 && divisor > 0) return 0;
  }
  return divisor == 0 ? V{} : dividend / divisor;
}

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

template <class Integer>
WARPBOX_INLINE constexpr Integer ceil_div(Integer count, std::type_identity_t<Integer> divisor) {
  return (count + divisor - 1) / divisor;
}

template <class Integer>
WARPBOX_INLINE constexpr Integer round_up(Integer count, std::type_identity_t<Integer> unit) {
  return ceil_div(count, unit) * unit;
}

// How many of `total` items a tile of up to `tile` holds if it begins at `first`.
WARPBOX_INLINE int tile_extent(int64_t total, int64_t first, int tile) {
  return static_cast<int>(min<int64_t>(tile, total - first));
}

}  // namespace warpbox
