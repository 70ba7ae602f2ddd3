// The intersection of two rotated rectangles, with no polygon to build or sort.
// D is double or a CPU vector of doubles.
#pragma once

#include <numbers>

#include "core/array.h"
#include "core/math.h"

namespace warpbox {

constexpr double kRadiansPerDegree = std::numbers::pi / 180;

template <class D>
WARPBOX_INLINE D clamp(D value, D low, D high) {
  return min(max(value, low), high);
}

template <class D>
WARPBOX_INLINE D absolute(D value) {
  return max(value, -value);
}

// Exact at multiples of 90 degrees, so that edges which should be parallel are.
template <class D>
WARPBOX_INLINE Array<D, 2> cos_and_sin(D degrees) {
  constexpr double kRounder = 0x1.8p52;
  const D quarters = (degrees / 90 + kRounder) - kRounder;
  const D quadrant = quarters - 4 * ((quarters / 4 + kRounder) - kRounder);  // -2 to 2
  const D x = clamp(degrees - 90 * quarters, splat<D>(-45), splat<D>(45)) * kRadiansPerDegree;
  D cos = splat<D>(1);
  D sin = cos;
  WARPBOX_UNROLL
  for (int power = 16; power > 0; power -= 2) {  // Taylor's series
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
  D anchor[2];
  D to_centre[2];  // apart from the anchor, whose rounding would swallow a small one
  D half[2];
  D cos, sin;

  WARPBOX_INLINE D area() const { return 4 * half[0] * half[1]; }
};

// One rectangle in the frame of another, which there is upright and around the origin.
template <class D>
class RelativeRectangle {
 public:
  WARPBOX_INLINE RelativeRectangle(const Rectangle<D>& seen, const Rectangle<D>& frame)
      : half_{seen.half[0], seen.half[1]}, frame_{frame.half[0], frame.half[1]} {
    const D dx = (seen.anchor[0] - frame.anchor[0]) + (seen.to_centre[0] - frame.to_centre[0]);
    const D dy = (seen.anchor[1] - frame.anchor[1]) + (seen.to_centre[1] - frame.to_centre[1]);
    centre_[0] = dx * frame.cos - dy * frame.sin;
    centre_[1] = dx * frame.sin + dy * frame.cos;
    const D cos = seen.cos * frame.cos + seen.sin * frame.sin;
    const D sin = seen.cos * frame.sin - seen.sin * frame.cos;
    // Beside an exact 0, the other must be exactly ±1 for edges to coincide.
    const D unit = cos + sin < 0 ? splat<D>(-1) : splat<D>(1);
    axes_[0][0] = axes_[1][1] = sin == 0 ? unit : cos;
    axes_[0][1] = cos == 0 ? unit : sin;
    axes_[1][0] = -axes_[0][1];
  }

  // The widest gap along any of the four axes. It is negative if the rectangles overlap.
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

  // Clamping the outline into the frame leaves a curve around the intersection, whose area is then
  // ∮ x dy. That is continuous in the corners, so nearly coincident edges do no harm.
  WARPBOX_INLINE D intersection() const {
    D area{};
    WARPBOX_UNROLL
    for (int i = 0; i < 2; ++i) {
      // Anticlockwise, the edge that faces along axis 0 runs along axis 1, and the next against 0.
      const D reach = i == 0 ? half_[1] : -half_[0];
      const D run[2] = {reach * axes_[1 - i][0], reach * axes_[1 - i][1]};
      const D per_y = ratio(splat<D>(1), run[1]);
      WARPBOX_UNROLL
      for (int side = -1; side <= 1; side += 2) {
        const D x = centre_[0] + side * half_[i] * axes_[i][0];
        const D y = centre_[1] + side * half_[i] * axes_[i][1];
        const D y0 = clamp(y - run[1], -frame_[1], frame_[1]);
        const D y1 = clamp(y + run[1], -frame_[1], frame_[1]);
        const D x0 = x + run[0] * clamp((y0 - y) * per_y, splat<D>(-1), splat<D>(1));
        const D x1 = x + run[0] * clamp((y1 - y) * per_y, splat<D>(-1), splat<D>(1));
        area += side * (y1 - y0) * mean_clamped_x(x0, x1);
      }
    }
    return area;
  }

  // The intersection's derivatives by this rectangle's own movements.
  struct Slopes {
    D shift[2];  // along its own axes
    D size[2];
    D turn;  // per radian
  };

  // Moving an edge sweeps an area in proportion to the length of it that is inside the frame.
  WARPBOX_INLINE Slopes slopes() const {
    Slopes result{};
    WARPBOX_UNROLL
    for (int i = 0; i < 2; ++i) {
      const D* along = axes_[1 - i];
      const D inverse[2] = {ratio(splat<D>(1), along[0]), ratio(splat<D>(1), along[1])};
      WARPBOX_UNROLL
      for (int side = -1; side <= 1; side += 2) {
        D low = -half_[1 - i];
        D high = half_[1 - i];
        D share = splat<D>(1);
        WARPBOX_UNROLL
        for (int k = 0; k < 2; ++k) {
          const D middle = centre_[k] + side * half_[i] * axes_[i][k];
          const D enters = (-frame_[k] - middle) * inverse[k];
          const D leaves = (frame_[k] - middle) * inverse[k];
          // Edges that coincide share equally, as for upright boxes.
          const D outside = absolute(middle) - frame_[k];
          const auto parallel = along[k] == 0;
          share = parallel ? (outside < 0 ? share : (outside == 0 ? share / 2 : D{})) : share;
          low = parallel ? low : max(low, min(enters, leaves));
          high = parallel ? high : min(high, max(enters, leaves));
        }
        const D length = share * max(high - low, D{});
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
