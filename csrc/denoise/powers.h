// Powers of a float, or of a vector of floats, to about six digits.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/math.h"

namespace warpbox {

constexpr float kLn2 = 0.69314718F;  // NOLINT(modernize-use-std-numbers): not a shared header

// Range reduction: a Taylor series for the exponent's fraction, and its whole part added to the
// float's own exponent bits. For exponents within ±126. Others, as in a vector's unused lanes, give
// some number.
template <class V>
WARPBOX_INLINE V power_of_two(V exponent) {
  if constexpr (std::is_floating_point_v<V>) {
    return ::exp2f(exponent);
  } else {
#ifdef WARPBOX_ISA
    using Bits = Vector<uint32_t>;
    // Adding this rounds to a whole number, and leaves that number in the low bits.
    constexpr float kRounder = 0x1.8p23F;
    const V whole = exponent + kRounder;
    const V rest = exponent - (whole - kRounder);
    constexpr float kSquare = kLn2 * kLn2;
    constexpr float kTaylor[] = {kSquare * kSquare / 24, kSquare * kLn2 / 6, kSquare / 2, kLn2, 1};
    V series = splat<V>(kSquare * kSquare * kLn2 / 120);
    WARPBOX_UNROLL
    for (const float term : kTaylor) series = multiply_add(series, rest, splat<V>(term));
    return reinterpret_cast<V>(reinterpret_cast<Bits>(series) +
                               (reinterpret_cast<Bits>(whole) << 23));
#endif
  }
}

// For a positive base.
template <class V>
WARPBOX_INLINE V power(V base, float exponent) {
  if constexpr (std::is_floating_point_v<V>) {
    return ::powf(base, exponent);
  } else {
    using Bits = decltype(base < 0);
    constexpr int kRootHalfBits = 0x3F3504F3;
    const Bits twos = (reinterpret_cast<Bits>(base) - kRootHalfBits) >> 23;
    const V near_one = reinterpret_cast<V>(reinterpret_cast<Bits>(base) - (twos << 23));
    // ln(x) = 2 atanh((x - 1) / (x + 1))
    const V t = (near_one - 1) / (near_one + 1);
    const V square = t * t;
    const V atanh = t * (1 + square * (1.0F / 3 + square * (1.0F / 5 + square * (1.0F / 7))));
    return power_of_two((__builtin_convertvector(twos, V) + atanh * (2 / kLn2)) * exponent);
  }
}

}  // namespace warpbox
