// The area in which two rotated rectangles intersect, and its derivatives. No polygon is built or
// sorted, so SIMD lanes never take different paths. D is double or a CPU vector of doubles.
#pragma once

#include <numbers>

#include "boxes/arithmetic.h"
#include "core/array.h"
#include "core/math.h"

namespace warpbox {

constexpr double kRadiansPerDegree = std::numbers::pi / 180;

template <class D>
WARPBOX_INLINE D clamp(D value, D low, D high) {
  return min(max(value, low), high);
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

// Its own axes are (cos, -sin) and (sin, cos): anticlockwise in an image, whose y points down.
template <class D>
struct Rectangle {
  D position[2];   // as stored: the centre or a corner
  D to_centre[2];  // kept apart, since adding it to a distant position would round it away
  D half[2];       // of the width and the height
  D cos, sin;

  WARPBOX_INLINE D area() const { return 4 * half[0] * half[1]; }
};

// One rectangle as seen from another, the frame, which is then upright and centred on the origin.
template <class D>
class RelativeRectangle {
 public:
  WARPBOX_INLINE RelativeRectangle(const Rectangle<D>& seen, const Rectangle<D>& frame)
      : half_{seen.half[0], seen.half[1]}, frame_{frame.half[0], frame.half[1]} {
    const D dx = (seen.position[0] - frame.position[0]) + (seen.to_centre[0] - frame.to_centre[0]);
    const D dy = (seen.position[1] - frame.position[1]) + (seen.to_centre[1] - frame.to_centre[1]);
    centre_[0] = dx * frame.cos - dy * frame.sin;
    centre_[1] = dx * frame.sin + dy * frame.cos;
    const D cos = seen.cos * frame.cos + seen.sin * frame.sin;
    const D sin = seen.cos * frame.sin - seen.sin * frame.cos;
    // If one of the two is exactly 0, make the other exactly ±1, so that edges can coincide.
    const D unit = cos + sin < 0 ? splat<D>(-1) : splat<D>(1);
    axes_[0][0] = axes_[1][1] = sin == 0 ? unit : cos;
    axes_[0][1] = cos == 0 ? unit : sin;
    axes_[1][0] = -axes_[0][1];
  }

  // The widest gap along the four edge directions, which is negative only if the rectangles
  // overlap: the separating axis theorem (Gottschalk, Lin and Manocha, "OBBTree", SIGGRAPH 1996).
  WARPBOX_INLINE D gap() const {
    const D cos = absolute(axes_[0][0]);
    const D sin = absolute(axes_[0][1]);
    D gaps[2];
    WARPBOX_UNROLL
    for (int i = 0; i < 2; ++i) {
      const D along_own = centre_[0] * axes_[i][0] + centre_[1] * axes_[i][1];
      gaps[i] = max(absolute(centre_[i]) - (frame_[i] + cos * half_[i] + sin * half_[1 - i]),
                    absolute(along_own) - (half_[i] + cos * frame_[i] + sin * frame_[1 - i]));
    }
    return max(gaps[0], gaps[1]);
  }

  // Moving each point of the outline to the nearest point of the frame leaves a curve around the
  // intersection. By Green's theorem its area is the integral of x dy along that curve, which is
  // summed edge by edge. It is continuous in the corners, so nearly coincident edges do no harm.
  WARPBOX_INLINE D intersection() const {
    D area{};
    WARPBOX_UNROLL
    for (int i = 0; i < 2; ++i) {
      // The two edges that face along axis i. Each reaches from its middle, (x, y), by ±half_edge.
      const D reach = i == 0 ? half_[1] : -half_[0];
      const D half_edge[2] = {reach * axes_[1 - i][0], reach * axes_[1 - i][1]};
      const D per_y = ratio(splat<D>(1), half_edge[1]);
      WARPBOX_UNROLL
      for (int side = -1; side <= 1; side += 2) {
        const D x = centre_[0] + side * half_[i] * axes_[i][0];
        const D y = centre_[1] + side * half_[i] * axes_[i][1];
        const D y0 = clamp(y - half_edge[1], -frame_[1], frame_[1]);
        const D y1 = clamp(y + half_edge[1], -frame_[1], frame_[1]);
        const D x0 = x + half_edge[0] * clamp((y0 - y) * per_y, splat<D>(-1), splat<D>(1));
        const D x1 = x + half_edge[0] * clamp((y1 - y) * per_y, splat<D>(-1), splat<D>(1));
        area += side * (y1 - y0) * mean_clamped_x(x0, x1);
      }
    }
    return area;
  }

  // The intersection's derivatives by this rectangle's own movements.
  struct Derivatives {
    D shift[2];  // along its own axes
    D size[2];
    D turn;  // per radian
  };

  // Moving an edge sweeps an area in proportion to its length inside the frame (the Leibniz
  // integral rule). Liang-Barsky line clipping gives that part of the edge, from `low` to `high`.
  WARPBOX_INLINE Derivatives derivatives() const {
    Derivatives result{};
    WARPBOX_UNROLL
    for (int i = 0; i < 2; ++i) {
      const D* along = axes_[1 - i];
      const D inverse[2] = {ratio(splat<D>(1), along[0]), ratio(splat<D>(1), along[1])};
      WARPBOX_UNROLL
      for (int side = -1; side <= 1; side += 2) {
        D low = -half_[1 - i];
        D high = half_[1 - i];
        D counted = splat<D>(1);
        WARPBOX_UNROLL
        for (int k = 0; k < 2; ++k) {
          const D middle = centre_[k] + side * half_[i] * axes_[i][k];
          const D enters = (-frame_[k] - middle) * inverse[k];
          const D leaves = (frame_[k] - middle) * inverse[k];
          // An edge that lies on one of the frame's counts half, as for axis-aligned boxes.
          const D outside = absolute(middle) - frame_[k];
          const auto parallel = along[k] == 0;
          counted =
              parallel ? (outside < 0 ? counted : (outside == 0 ? counted / 2 : D{})) : counted;
          low = parallel ? low : max(low, min(enters, leaves));
          high = parallel ? high : min(high, max(enters, leaves));
        }
        const D length = counted * max(high - low, D{});
        result.shift[i] += side * length;
        result.size[i] += length / 2;
        result.turn += (i == 0 ? side : -side) * length * (low + high) / 2;
      }
    }
    return result;
  }

 private:
  // The mean of x, clamped to the frame, as x goes evenly from x0 to x1.
  WARPBOX_INLINE D mean_clamped_x(D x0, D x1) const {
    const D first = clamp(x0, -frame_[0], frame_[0]);
    const D last = clamp(x1, -frame_[0], frame_[0]);
    const D midway = clamp(ratio((first + last) / 2 - x0, x1 - x0), D{}, splat<D>(1));
    return last + (first - last) * midway;
  }

  D centre_[2];
  D axes_[2][2];
  D half_[2];
  D frame_[2];
};

}  // namespace warpbox
