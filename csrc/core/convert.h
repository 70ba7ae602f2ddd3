// Between stored elements and the numbers that kernels compute with.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

#include "core/dtype.h"
#include "core/math.h"
#include "core/portability.h"

namespace warpbox {

// Float is float or a vector of floats, and Bits is as many uint32_t, each with a half in its low
// 16 bits. No step makes a subnormal, so the result does not depend on flush-to-zero.
template <class Float, class Bits>
WARPBOX_INLINE Float float_from_half_bits(Bits half) {
  constexpr uint32_t kExponentStep = 1U << 23;
  const Bits magnitude = (half & 0x7FFFU) << 13;
  const Bits normal = magnitude + (127 - 15) * kExponentStep;
  const Float subnormal = __builtin_bit_cast(Float, normal + kExponentStep) - 0x1p-14F;
  const Bits finite = magnitude < kExponentStep ? __builtin_bit_cast(Bits, subnormal) : normal;
  const Bits bits = magnitude >= 31 * kExponentStep ? magnitude | 255 * kExponentStep : finite;
  return __builtin_bit_cast(Float, bits | (half & 0x8000U) << 16);
}

// These two round to nearest, ties to even.
template <class Bits, class Float>
WARPBOX_INLINE Bits half_bits_from_float(Float value) {
  constexpr uint32_t kExponentStep = 1U << 23;
  const Bits bits = __builtin_bit_cast(Bits, value);
  const Bits magnitude = bits & 0x7FFFFFFFU;
  // In 0.5 plus a small number, the last place is worth the least half.
  const Float aligned = __builtin_bit_cast(Float, magnitude) + 0.5F;
  const Bits subnormal = __builtin_bit_cast(Bits, aligned) - 126 * kExponentStep;
  const Bits normal =
      (magnitude - (127 - 15) * kExponentStep + 0xFFFU + (magnitude >> 13 & 1U)) >> 13;
  const Bits finite = magnitude < (127 - 14) * kExponentStep ? subnormal : normal;
  const Bits beyond = magnitude > 255 * kExponentStep ? Bits{} + 0x7E00U : Bits{} + 0x7C00U;
  return (magnitude < (127 + 16) * kExponentStep ? finite : beyond) | (bits >> 16 & 0x8000U);
}

template <class Bits, class Float>
WARPBOX_INLINE Bits bfloat16_bits_from_float(Float value) {
  const Bits bits = __builtin_bit_cast(Bits, value);
  return is_nan(value) ? Bits{} + 0x7FC0U : (bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16;
}

// Rounds half to even, into Integer's range, with NaN as 0. Where V cannot hold Integer's greatest
// value, the result stops short of it for the lanes that are `beyond`.
template <class Integer, class V>
struct Saturation {
  using Real = ScalarOf<V>;
  static constexpr int kSpareDigits =
      std::numeric_limits<Real>::digits - std::numeric_limits<Integer>::digits;
  static constexpr bool kExact = kSpareDigits > 2;
  static constexpr Integer kGreatest = std::numeric_limits<Integer>::max();
  static constexpr Real kLow = std::numeric_limits<Integer>::min();
  static constexpr Real kHigh = static_cast<Real>(
      kExact ? kGreatest : kGreatest - (kGreatest >> std::numeric_limits<Real>::digits));
  // From here on, every Real is a whole number.
  static constexpr Real kWhole = 1 / std::numeric_limits<Real>::epsilon();

  WARPBOX_INLINE static auto beyond(V value) { return value > kHigh; }

  WARPBOX_INLINE static V rounded(V value) {
    const V inside = min(max(is_nan(value) ? V{} : value, splat<V>(kLow)), splat<V>(kHigh));
    // Adding a number so large that no fraction is left rounds, and subtracting it again is exact.
    if constexpr (kExact) return (inside + kWhole * 1.5F) - kWhole * 1.5F;
    const V shift = inside < 0 ? splat<V>(-kWhole) : splat<V>(kWhole);
    return max(inside, -inside) < kWhole ? (inside + shift) - shift : inside;
  }
};

// From the type that a kernel computes in to the one that a tensor stores. `widen` goes the other
// way.
template <class Stored, class Real>
WARPBOX_INLINE Stored narrow(Real value) {
  if constexpr (std::is_same_v<Stored, Half>) {
#ifdef __CUDA_ARCH__
    return {__half_as_ushort(__float2half_rn(static_cast<float>(value)))};
#else
    return {static_cast<uint16_t>(half_bits_from_float<uint32_t>(static_cast<float>(value)))};
#endif
  } else if constexpr (std::is_same_v<Stored, BFloat16>) {
    return {static_cast<uint16_t>(bfloat16_bits_from_float<uint32_t>(static_cast<float>(value)))};
  } else if constexpr (std::is_integral_v<Stored>) {
    using Range = Saturation<Stored, Real>;
    return !Range::kExact && Range::beyond(value) ? Range::kGreatest
                                                  : static_cast<Stored>(Range::rounded(value));
  } else {
    return static_cast<Stored>(value);
  }
}

template <class Real, class Stored>
WARPBOX_INLINE Real widen(Stored value) {
  if constexpr (std::is_same_v<Stored, Half>) {
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(value.bits));
#else
    return float_from_half_bits<float>(uint32_t{value.bits});
#endif
  } else if constexpr (std::is_same_v<Stored, BFloat16>) {
    return __builtin_bit_cast(float, uint32_t{value.bits} << 16);
  } else {
    return static_cast<Real>(value);
  }
}

}  // namespace warpbox
