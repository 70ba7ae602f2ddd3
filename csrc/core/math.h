// Arithmetic on a type V that is one number in a CUDA thread, and a SIMD vector of numbers on the
// CPU. Each number of a vector is called a lane.
//
// Formulas written with these functions, the operators and `?:` serve both. The build never fuses a
// multiplication with an addition unasked, so a formula rounds in the same way on every back end.
// For vectors these use core/cpu/instructions.h, which the build includes first in a CPU kernel.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/portability.h"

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

// `value` in every lane.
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
WARPBOX_INLINE V absolute(V value) {
  if constexpr (std::is_floating_point_v<V>) {
    return std::abs(value);
  } else {
    using Bits = decltype(value < 0);  // as many integers, of the same size
    constexpr auto kAllButSign = std::numeric_limits<ScalarOf<Bits>>::max();
    return __builtin_bit_cast(V, __builtin_bit_cast(Bits, value) & kAllButSign);
  }
}

template <class V>
WARPBOX_INLINE V clamp_keeping_nan(V value, V low, V high) {
#ifdef WARPBOX_X86
  // These give their second argument if either is NaN.
  if constexpr (requires { native_min(low, high); })
    return native_min(high, native_max(low, value));
#endif
  return value < low ? low : (value > high ? high : value);
}

// a * b + c, with one rounding where the hardware has a fused multiply-add (FMA).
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

}  // namespace warpbox
