// The natural logarithm of a number or of a SIMD vector. It rounds alike on every back end, which
// the C library's would not.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/math.h"

namespace warpbox {

// Unsigned integers with the size and the lanes of V.
template <class V>
struct WordsOfImpl {
  using Type = std::conditional_t<sizeof(V) == sizeof(float), uint32_t, uint64_t>;
};
#ifdef WARPBOX_ISA
template <class V>
  requires(!std::is_floating_point_v<V>)
struct WordsOfImpl<V> {
  using Type = Vector<typename WordsOfImpl<ScalarOf<V>>::Type>;
};
#endif

// To a few units in the last place, for any x. Its exponent bits give x = 2ⁿ m with m between √½
// and √2, and ln m = 2 atanh((m - 1) / (m + 1)), whose Taylor series converges quickly.
template <class V>
WARPBOX_INLINE V logarithm(V x) {
  using Real = ScalarOf<V>;
  using Words = typename WordsOfImpl<V>::Type;
  using Word = ScalarOf<Words>;
  constexpr bool kFloat = std::is_same_v<Real, float>;
  constexpr int kFractionBits = std::numeric_limits<Real>::digits - 1;
  constexpr Word kBias = std::numeric_limits<Real>::max_exponent - 1;
  constexpr Word kRootHalf = kFloat ? 0x3F3504F3 : 0x3FE6A09E667F3BCD;
  constexpr Real kLeastNormal = kFloat ? 0x1p-126 : 0x1p-1022;
  // The low bits of this number count in ones.
  constexpr Real kWhole = Word{1} << kFractionBits;

  const auto subnormal = x < kLeastNormal;
  const Words bits = __builtin_bit_cast(Words, subnormal ? x * kWhole : x);
  const Words biased = (bits + ((kBias << kFractionBits) - kRootHalf)) >> kFractionBits;
  const V m = __builtin_bit_cast(V, bits - ((biased - kBias) << kFractionBits));
  const V n = __builtin_bit_cast(V, biased | (kBias + kFractionBits) << kFractionBits) -
              (subnormal ? splat<V>(kWhole + kBias + kFractionBits) : splat<V>(kWhole + kBias));

  const V t = (m - 1) / (m + 1);
  constexpr int kLastPower = kFloat ? 9 : 21;
  V series = splat<V>(2.0 / kLastPower);
  WARPBOX_UNROLL
  for (int power = kLastPower - 2; power > 0; power -= 2) {
    series = series * (t * t) + static_cast<Real>(2.0 / power);
  }
  constexpr Real kLn2 = 0.69314718055994531;  // NOLINT(modernize-use-std-numbers): not on a GPU
  const V of_positive = x < Real{INFINITY} ? n * kLn2 + series * t : x;
  return x > 0 ? of_positive : (x == 0 ? splat<V>(-INFINITY) : splat<V>(NAN));
}

}  // namespace warpbox
