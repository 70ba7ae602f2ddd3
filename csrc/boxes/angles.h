// The cosine and sine of a box's angle. D is double or a CPU vector of doubles.
#pragma once

#include <numbers>

#include "boxes/arithmetic.h"
#include "boxes/format.h"
#include "core/array.h"
#include "core/math.h"

namespace warpbox {

constexpr double kRadiansPerDegree = std::numbers::pi / 180;

// What turns a stored angle into degrees, anticlockwise in an image.
WARPBOX_INLINE double degrees_per_unit(BoxFormat format) {
  if (format == BoxFormat::kCxcywhDeg) return -1;
  const bool radians = format == BoxFormat::kCxcywhRad || format == BoxFormat::kCxcyczlwhRad;
  return radians ? -180 / std::numbers::pi : 1;
}

// Magic-number rounding: a double near 1.5 · 2⁵² has no bits left for a fraction.
template <class D>
WARPBOX_INLINE D nearest_whole(D value) {
  return (value + 0x1.8p52) - 0x1.8p52;
}

// Reduces the angle to ±45 degrees, and sums Taylor series there by Horner's rule. The result is
// exact at multiples of 90 degrees, so that edges which should be parallel are.
template <class D>
WARPBOX_INLINE Array<D, 2> cos_and_sin(D degrees) {
  const D quarters = nearest_whole(degrees / 90);
  const D quadrant = quarters - 4 * nearest_whole(quarters / 4);  // -2 to 2
  const D x = clamp(degrees - 90 * quarters, splat<D>(-45), splat<D>(45)) * kRadiansPerDegree;
  D cos = splat<D>(1);
  D sin = cos;
  WARPBOX_UNROLL
  for (int power = 16; power > 0; power -= 2) {
    cos = 1 - cos * (x * x) * (1.0 / (power * (power - 1)));
    sin = 1 - sin * (x * x) * (1.0 / (power * (power + 1)));
  }
  sin *= x;
  const D sign = (quadrant < 0) | (quadrant == 2) ? splat<D>(-1) : splat<D>(1);
  const auto odd = absolute(quadrant) == 1;
  return {sign * (odd ? -sin : cos), sign * (odd ? cos : sin)};
}

// Two numbers from -1 to 1 as their high parts, which a float holds exactly, and then their low
// parts. Veltkamp's splitting: this product has no bits left for the low part.
template <class D>
WARPBOX_INLINE Array<D, 4> split_into_floats(const Array<D, 2>& numbers) {
  Array<D, 4> parts;
  WARPBOX_UNROLL
  for (int i = 0; i < 2; ++i) {
    const D spread = numbers[i] * (0x1p29 + 1);
    parts[i] = spread - (spread - numbers[i]);
    parts[2 + i] = numbers[i] - parts[i];
  }
  return parts;
}

}  // namespace warpbox
