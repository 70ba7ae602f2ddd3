// The geometry of two rotated rectangles: the area in which they intersect, the boxes around both,
// and the derivatives. No polygon is built or sorted, so SIMD lanes never take different paths.
// D is double or a CPU vector of doubles.
#pragma once

#include "boxes/arithmetic.h"
#include "boxes/frame.h"
#include "core/array.h"
#include "core/math.h"

namespace warpbox {

// Two boxes' shadows on one line: their half lengths, and how far `own`'s middle is past the
// other's.
template <class D>
struct Shadows {
  D own, other, offset;

  WARPBOX_INLINE D gap() const { return absolute(offset) - (own + other); }
  WARPBOX_INLINE D overlap() const { return min(2 * min(own, other), -gap()); }
  WARPBOX_INLINE D hull() const {
    return max(2 * max(own, other), absolute(offset) + (own + other));
  }

  // The gradients of the three members. The outer of two like ends bounds the hull and the inner
  // one the overlap. Ends that coincide share both.
  WARPBOX_INLINE Shadows backward(D grad_hull, D grad_overlap = D{}) const {
    const Pair<D> high = split_gradient((own - other) + offset, grad_hull, grad_overlap);
    const Pair<D> low = split_gradient((own - other) - offset, grad_hull, grad_overlap);
    return {high.first + low.first, high.second + low.second, high.first - low.first};
  }
};

// Derivatives by a rectangle's own movements.
template <class D>
struct Movements {
  D shift[2];  // along its own axes
  D size[2];
  D turn;  // per radian
};

// One rectangle as seen from another, the frame, which is then upright and centred on the origin.
template <class D>
class RelativeRectangle {
 public:
  WARPBOX_INLINE RelativeRectangle(const Rectangle<D>& seen, const Rectangle<D>& frame)
      : half_{seen.half[0], seen.half[1]}, frame_{frame.half[0], frame.half[1]} {
    centre_ = frame.to_own(seen.offset_from(frame, 0), seen.offset_from(frame, 1));
    const D cos = seen.cos * frame.cos + seen.sin * frame.sin;
    const D sin = seen.cos * frame.sin - seen.sin * frame.cos;
    // If one of the two is exactly 0, make the other exactly ±1, so that edges can coincide.
    const D unit = cos + sin < 0 ? splat<D>(-1) : splat<D>(1);
    axes_[0][0] = axes_[1][1] = sin == 0 ? unit : cos;
    axes_[0][1] = cos == 0 ? unit : sin;
    axes_[1][0] = -axes_[0][1];
  }

  // From the frame's centre to this one's, along this rectangle's own axis i.
  WARPBOX_INLINE D offset(int i) const {
    return centre_[0] * axes_[i][0] + centre_[1] * axes_[i][1];
  }

  // The shadows on the frame's axis i, and on this rectangle's.
  WARPBOX_INLINE Shadows<D> on_frame_axis(int i) const {
    return {shadow(half_, i), frame_[i], centre_[i]};
  }
  WARPBOX_INLINE Shadows<D> on_own_axis(int i) const {
    return {half_[i], shadow(frame_, i), offset(i)};
  }

  // The widest gap along the four edge directions, which is negative only if the rectangles
  // overlap: the separating axis theorem (Gottschalk, Lin and Manocha, "OBBTree", SIGGRAPH 1996).
  WARPBOX_INLINE D gap() const {
    return max(max(on_frame_axis(0).gap(), on_own_axis(0).gap()),
               max(on_frame_axis(1).gap(), on_own_axis(1).gap()));
  }

  // Adds to `by` the gradients that come from the hulls on the frame's axes and on its own.
  WARPBOX_INLINE void hulls_backward(const Array<D, 2>& on_frame, const Array<D, 2>& on_own,
                                     Movements<D>& by) const {
    const D cos = axes_[0][0];
    const D sin = axes_[0][1];
    // The derivatives of |cos| and |sin| by the turn. Where either has a kink, it is taken as 0.
    const D by_turn[2] = {cos > 0 ? sin : (cos < 0 ? -sin : D{}),
                          sin > 0 ? -cos : (sin < 0 ? cos : D{})};
    WARPBOX_UNROLL
    for (int i = 0; i < 2; ++i) {
      const Shadows<D> theirs = on_frame_axis(i).backward(on_frame[i]);
      const Shadows<D> ours = on_own_axis(i).backward(on_own[i]);
      by.shift[0] += theirs.offset * axes_[0][i];
      by.shift[1] += theirs.offset * axes_[1][i];
      by.shift[i] += ours.offset;
      by.size[i] += (theirs.own * absolute(cos) + ours.own) / 2;
      by.size[1 - i] += theirs.own * absolute(sin) / 2;
      by.turn += theirs.own * (by_turn[0] * half_[i] + by_turn[1] * half_[1 - i]) +
                 ours.other * (by_turn[0] * frame_[i] + by_turn[1] * frame_[1 - i]) +
                 ours.offset * (i == 0 ? -offset(1) : offset(0));
    }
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

  // Moving an edge sweeps an area in proportion to its length inside the frame (the Leibniz
  // integral rule). Liang-Barsky line clipping gives that part of the edge, from `low` to `high`.
  WARPBOX_INLINE Movements<D> intersection_derivatives() const {
    Movements<D> result{};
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
  // Half the shadow that one of the rectangles casts on axis i of the other.
  WARPBOX_INLINE D shadow(const D (&half)[2], int i) const {
    return absolute(axes_[0][0]) * half[i] + absolute(axes_[0][1]) * half[1 - i];
  }

  // The mean of x, clamped to the frame, as x goes evenly from x0 to x1.
  WARPBOX_INLINE D mean_clamped_x(D x0, D x1) const {
    const D first = clamp(x0, -frame_[0], frame_[0]);
    const D last = clamp(x1, -frame_[0], frame_[0]);
    const D midway = clamp(ratio((first + last) / 2 - x0, x1 - x0), D{}, splat<D>(1));
    return last + (first - last) * midway;
  }

  Array<D, 2> centre_;
  D axes_[2][2];
  D half_[2];
  D frame_[2];
};

}  // namespace warpbox
