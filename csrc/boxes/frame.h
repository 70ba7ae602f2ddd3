// A box of any format as a position, sizes and a pair of axes. Metrics that turn boxes build on it.
#pragma once

#include "boxes/angles.h"
#include "boxes/format.h"
#include "boxes/interval.h"
#include "core/array.h"
#include "core/in_double.h"

namespace warpbox {

// A box in the xy plane. Its own axes are (cos, -sin) and (sin, cos), so its angle is anticlockwise
// in an image, whose y points down.
template <class V>
struct Rectangle {
  V position[2];   // as stored: the centre or a corner
  V to_centre[2];  // kept apart, since adding it to a distant position would round it away
  V half[2];       // of the width and the height
  V cos, sin;

  WARPBOX_INLINE V area() const { return 4 * half[0] * half[1]; }

  // From `other`'s centre to this one's, along x (0) or y (1).
  WARPBOX_INLINE V offset_from(const Rectangle& other, int axis) const {
    return (position[axis] - other.position[axis]) + (to_centre[axis] - other.to_centre[axis]);
  }

  // A vector along x and y as one along this rectangle's own axes, and back.
  WARPBOX_INLINE Array<V, 2> to_own(V x, V y) const {
    return {x * cos - y * sin, x * sin + y * cos};
  }
  WARPBOX_INLINE Array<V, 2> from_own(V across, V down) const {
    return {across * cos + down * sin, down * cos - across * sin};
  }
};

template <class V>
struct RectangleGradient {
  Array<V, 2> centre;
  V size[2];
  V turn;  // per radian, about the centre
};

// What RotatedIou and ProbIou share. Their Box begins with a frame: a position and a size for each
// axis, and then the angle's cosine and sine. A gradient's Box has the angle's in the cosine's
// place.
template <class T, int kCount>
class BoxFrames {
 public:
  using Real = T;
  static constexpr int kCoordinates = kCount;
  static constexpr int kAxes = kCount / 2;
  static constexpr int kSize = kAxes;
  static constexpr int kAngle = 2 * kAxes;
  static constexpr int kFrameFields = kAngle + 2;
  static constexpr bool kTurns = kCount > kAngle;
  template <class V>
  using Coordinates = Array<V, kCoordinates>;

  WARPBOX_INLINE explicit BoxFrames(BoxFormat format, double eps = 0)
      : eps_(eps),
        degrees_per_unit_(degrees_per_unit(format)),
        corner_(begins_with_corner(format)),
        corners_(format == BoxFormat::kXyxy) {}

  // A Box with its frame filled in. A negative size becomes 0, and every size is NaN if any
  // coordinate is not finite. If the Box has room, the low parts of `turn` follow the frame.
  template <int kFields = kFrameFields, class V>
  WARPBOX_INLINE Array<V, kFields> frame(const Coordinates<V>& stored) const {
    V nan{};
    WARPBOX_UNROLL
    for (int c = 0; c < kCoordinates; ++c) nan += nan_unless_finite(stored[c]);
    Array<V, kFields> box{};
    WARPBOX_UNROLL
    for (int axis = 0; axis < kAxes; ++axis) {
      box[axis] = stored[axis];
      box[kSize + axis] = max(signed_size(stored, axis), V{}) + nan;
    }
    box[kAngle] = splat<V>(1);
    if constexpr (kTurns) {
      constexpr bool kLowParts = kFields >= kFrameFields + 2;
      const auto parts = turn<kLowParts>(stored[kAngle]);
      WARPBOX_UNROLL
      for (int part = 0; part < (kLowParts ? 4 : 2); ++part) box[kAngle + part] = parts[part];
    }
    return box;
  }

  // `box` points to a frame. Its sizes are negative only after `collapse_to_middle`.
  template <class V>
  WARPBOX_INLINE Rectangle<V> rectangle(const V* box) const {
    Rectangle<V> result{{box[0], box[1]}, {}, {}, box[kAngle], box[kAngle + 1]};
    WARPBOX_UNROLL
    for (int i = 0; i < 2; ++i) result.half[i] = (box[kSize + i] < 0 ? V{} : box[kSize + i]) * 0.5F;
    if (corner_) {
      const auto to_centre = result.from_own(box[kSize] * 0.5F, box[kSize + 1] * 0.5F);
      result.to_centre[0] = to_centre[0];
      result.to_centre[1] = to_centre[1];
    }
    return result;
  }

  // Writes the gradients of the frame's position and size in the plane, and of its angle.
  template <class V>
  WARPBOX_INLINE void rectangle_backward(const Rectangle<V>& own, RectangleGradient<V> by,
                                         V* grad) const {
    if (corner_) {  // Then the sizes and the angle also move the centre.
      const auto shift = own.to_own(by.centre[0], by.centre[1]);
      by.size[0] += shift[0] * 0.5F;
      by.size[1] += shift[1] * 0.5F;
      by.turn += by.centre[0] * own.to_centre[1] - by.centre[1] * own.to_centre[0];
    }
    WARPBOX_UNROLL
    for (int i = 0; i < 2; ++i) {
      grad[i] = by.centre[i];
      grad[kSize + i] = by.size[i];
    }
    if constexpr (kTurns) grad[kAngle] = by.turn * splat<V>(degrees_per_unit_ * kRadiansPerDegree);
  }

  template <class V, int kFields>
  WARPBOX_INLINE Coordinates<V> prepare_backward(const Coordinates<V>& stored,
                                                 const Array<V, kFields>& grad) const {
    Coordinates<V> result{};
    WARPBOX_UNROLL
    for (int axis = 0; axis < kAxes; ++axis) {
      result[axis] = grad[axis];
      size_backward(axis, signed_size(stored, axis) < 0 ? V{} : grad[kSize + axis], result);
    }
    if constexpr (kTurns) result[kAngle] = grad[kAngle];
    return result;
  }

  // The next five functions serve the penalty for an inverted prediction: see aligned.h.
  template <class V>
  WARPBOX_INLINE V signed_size(const Coordinates<V>& stored, int axis) const {
    return !kTurns && corners_ ? stored[kSize + axis] - stored[axis] : stored[kSize + axis];
  }

  // Only a box that is stored by a corner has to move. `rectangle` does so if it sees the sign.
  template <class V, class Box>
  WARPBOX_INLINE void collapse_to_middle(const Coordinates<V>& stored, int axis, Box& a,
                                         Box& /*b*/) const {
    if (corner_) a[kSize + axis] += min(signed_size(stored, axis), V{});
  }

  // Adds to `grad` the effect of that move, and the penalty's `grad_size`.
  template <class V, class Box>
  WARPBOX_INLINE void collapse_backward(const Coordinates<V>& stored, const Box& a, int axis,
                                        V grad_size, Coordinates<V>& grad) const {
    if (kAxes == 2 && corner_) grad_size += rectangle(&a[0]).to_own(grad[0], grad[1])[axis] * 0.5F;
    size_backward(axis, signed_size(stored, axis) < 0 ? grad_size : V{}, grad);
  }

  // What an inversion is measured against: the mean of the target's sides.
  template <class V, int kFields>
  WARPBOX_INLINE V yardstick(const Array<V, kFields>& /*a*/, const Array<V, kFields>& b,
                             int /*axis*/) const {
    V sum{};
    WARPBOX_UNROLL
    for (int side = 0; side < kAxes; ++side) sum += b[kSize + side];
    return sum * (Real{1} / kAxes) + static_cast<Real>(eps_);
  }

  template <class V, class Box>
  WARPBOX_INLINE void yardstick_backward(const Box& /*a*/, const Box& /*b*/, int /*axis*/, V grad,
                                         Pair<Box>& grads) const {
    WARPBOX_UNROLL
    for (int side = 0; side < kAxes; ++side) grads.second[kSize + side] += grad * (Real{1} / kAxes);
  }

 protected:
  WARPBOX_INLINE double eps() const { return eps_; }
  WARPBOX_INLINE bool stored_by_corner() const { return corner_; }

 private:
  // The cosine and the sine. With kLowParts, what rounding to float left out of them follows:
  // double-double arithmetic (Dekker, Numerische Mathematik 18, 1971).
  template <bool kLowParts, class V>
  WARPBOX_INLINE auto turn(V stored) const {
    const auto reduced = [this](const auto& angle) WARPBOX_INLINE_LAMBDA {
      return quadrant_and_rest(angle[0] * degrees_per_unit_);
    };
    if constexpr (kLowParts) {
      return in_double<4>(Array<V, 1>{stored}, [&](const auto& angle) WARPBOX_INLINE_LAMBDA {
        return split_into_floats(cos_and_sin(reduced(angle)));
      });
    } else {
      return cos_and_sin(in_double<2>(Array<V, 1>{stored}, reduced));
    }
  }

  template <class V>
  WARPBOX_INLINE void size_backward(int axis, V grad_size, Coordinates<V>& grad) const {
    grad[kSize + axis] += grad_size;
    if (!kTurns && corners_) grad[axis] -= grad_size;
  }

  double eps_;
  double degrees_per_unit_;
  bool corner_;   // The position is a corner.
  bool corners_;  // The opposite corner stands in for the sizes.
};

}  // namespace warpbox
