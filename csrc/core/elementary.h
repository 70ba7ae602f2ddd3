// The square root and the exponential of a number or of a SIMD vector. They round alike on every
// back end, which the C library's exponential would not.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/math.h"

namespace warpbox {

template <class V>
WARPBOX_INLINE V square_root(V value) {
  if constexpr (std::is_floating_point_v<V>) {
    return std::sqrt(value);
  } else {
    // The compiler makes one instruction of this.
    WARPBOX_UNROLL
    for (unsigned lane = 0; lane < sizeof(V) / sizeof(value[0]); ++lane) {
      value[lane] = std::sqrt(value[lane]);
    }
    return value;
  }
}

// The greatest x that `decay` takes. Its result is then still far from subnormal numbers, which
// some processors handle slowly.
template <class Real>
constexpr Real kLongestDecay = std::is_same_v<Real, float> ? 60 : 600;

template <class V>
struct Decay {
  V left;  // e⁻ˣ
  V lost;  // 1 - e⁻ˣ, which keeps its precision for a small x, as expm1 does
};

// For x from 0 to kLongestDecay, to a few units in the last place. Cody and Waite's range
// reduction leaves e⁻ˣ = 2ⁿ eᵗ with a whole n and |t| <= ln(2) / 2, and a Taylor series gives eᵗ.
template <class V>
WARPBOX_INLINE Decay<V> decay(V x) {
  using Real = ScalarOf<V>;
  constexpr bool kFloat = std::is_same_v<Real, float>;
  constexpr int kFractionBits = std::numeric_limits<Real>::digits - 1;
  // Adding this rounds to a whole number, and leaves it in the low bits with the exponent's bias.
  constexpr Real kRounder = kFloat ? 0x1.8p23 + 127 : 0x1.8p52 + 1023;
  // NOLINTNEXTLINE(modernize-use-std-numbers): only its leading bits
  constexpr Real kLn2High = kFloat ? 0x1.62e4p-1 : 0x1.62e42feep-1;  // n times it is exact
  constexpr Real kLn2Low = kFloat ? 1.4286068203094173e-6 : 1.9082149292705877e-10;

  const V biased = kRounder - x * (1 / (kLn2High + kLn2Low));
  const V n = biased - kRounder;
  const V t = (-x - n * kLn2High) - n * kLn2Low;
  // (eᵗ - 1) / t, whose coefficients are 1 / power!. Horner's rule in t², over pairs of terms,
  // halves the chain of operations that wait for each other.
  constexpr int kPowers = kFloat ? 8 : 14;
  double coefficient = 1;
  WARPBOX_UNROLL
  for (int power = 2; power <= kPowers; ++power) coefficient /= power;
  V series{};
  WARPBOX_UNROLL
  for (int power = kPowers; power > 0; power -= 2) {
    const V pair = t * static_cast<Real>(coefficient) + static_cast<Real>(coefficient * power);
    series = power == kPowers ? pair : series * (t * t) + pair;
    coefficient *= power * (power - 1);
  }

  using Word = std::conditional_t<kFloat, uint32_t, uint64_t>;
  V scale;  // 2ⁿ
  if constexpr (std::is_floating_point_v<V>) {
    scale = __builtin_bit_cast(V, __builtin_bit_cast(Word, biased) << kFractionBits);
  } else {
#ifdef WARPBOX_ISA
    scale = reinterpret_cast<V>(reinterpret_cast<Vector<Word>>(biased) << kFractionBits);
#endif
  }
  const V change = scale * (series * t);
  return {scale + change, (1 - scale) - change};
}

}  // namespace warpbox
