// IoU and IoF of rotated boxes, as a metric with the same steps as AxisAlignedIou.
//
// The geometry is done in double whatever the dtype. Rotating an offset in float would move a thin
// box by a noticeable fraction of its width.
#pragma once

#include "boxes/arithmetic.h"
#include "boxes/interval.h"
#include "boxes/jobs.h"
#include "boxes/rectangles.h"
#include "core/in_double.h"

namespace warpbox {

template <class T>
class RotatedIou {
 public:
  using Real = T;
  static constexpr int kCoordinates = 5;
  static constexpr int kFields = 8;
  template <class V>
  using Coordinates = Array<V, kCoordinates>;
  template <class V>
  using Box = Array<V, kFields>;

  WARPBOX_INLINE explicit RotatedIou(const IouOptions& options)
      : eps_(options.eps),
        to_centre_(options.format == BoxFormat::kXywhr ? 0.5 : 0),
        over_first_(options.kind == IouKind::kIof),
        exchanged_(options.exchanged) {}

  template <class V>
  WARPBOX_INLINE Box<V> prepare(const Coordinates<V>& stored) const {
    // A Box may hold only floats, so the cosine and the sine each have a high and a low part: the
    // double-double technique (Dekker, Numerische Mathematik 18, 1971).
    const Array<V, 2> high =
        in_double<2>(Array<V, 1>{stored[kAngle]},
                     [](const auto& angle) WARPBOX_INLINE_LAMBDA { return cos_and_sin(angle[0]); });
    Array<V, 2> low{};
    if constexpr (sizeof(Real) < sizeof(double)) {
      low = in_double<2>(Array<V, 3>{stored[kAngle], high[0], high[1]},
                         [](const auto& given) WARPBOX_INLINE_LAMBDA {
                           auto exact = cos_and_sin(given[0]);
                           exact[0] -= given[1];
                           exact[1] -= given[2];
                           return exact;
                         });
    }
    V nan{};  // It reaches the result through the area.
    WARPBOX_UNROLL
    for (int c = 0; c < kCoordinates; ++c) nan += nan_unless_finite(stored[c]);
    const auto size = [&](V given) { return max(given, V{}) + nan; };
    return {stored[0], stored[1], size(stored[2]), size(stored[3]),
            high[0],   high[1],   low[0],          low[1]};
  }

  // A gradient's Box has the stored coordinates' gradients in its first fields.
  template <class V>
  WARPBOX_INLINE Coordinates<V> prepare_backward(const Coordinates<V>& stored,
                                                 const Box<V>& grad) const {
    return {grad[0], grad[1], stored[2] < 0 ? V{} : grad[2], stored[3] < 0 ? V{} : grad[3],
            grad[4]};
  }

  template <class V>
  WARPBOX_INLINE V value(const Box<V>& a, const Box<V>& b) const {
    return in_double<1>(
        joined(a, b, V{}), [this]<class D>(const Array<D, kJoined>& both) WARPBOX_INLINE_LAMBDA {
          return Array<D, 1>{terms(rectangle(both, 0), rectangle(both, kFields)).iou};
        })[0];
  }

  template <class V>
  WARPBOX_INLINE Pair<Box<V>> value_backward(const Box<V>& a, const Box<V>& b, V grad) const {
    const auto grads = in_double<2 * kCoordinates>(
        joined(a, b, grad), [this]<class D>(const Array<D, kJoined>& both) WARPBOX_INLINE_LAMBDA {
          const Rectangle<D> first = rectangle(both, 0);
          const Rectangle<D> second = rectangle(both, kFields);
          const Terms<D> t = terms(first, second);
          const D per_base = gradient_ratio(both[2 * kFields], t.base + eps_);
          const D grad_base = -per_base * t.iou;
          const D grad_intersection = over_first_ ? per_base : per_base - grad_base;
          Array<D, 2 * kCoordinates> result;
          const bool near = any_lane(t.near);
          box_gradient(first, second, &both[0], near, grad_intersection, grad_base, &result[0]);
          box_gradient(second, first, &both[kFields], near, grad_intersection,
                       over_first_ ? D{} : grad_base, &result[kCoordinates]);
          return result;
        });
    Pair<Box<V>> result{};
    WARPBOX_UNROLL
    for (int c = 0; c < kCoordinates; ++c) {
      result.first[c] = exchanged_ ? grads[kCoordinates + c] : grads[c];
      result.second[c] = exchanged_ ? grads[c] : grads[kCoordinates + c];
    }
    return result;
  }

  // The next five functions serve the penalty for an inverted prediction: see aligned.h.
  template <class V>
  WARPBOX_INLINE V signed_size(const Coordinates<V>& stored, int axis) const {
    return stored[kSize + axis];
  }

  // An empty box has no IoU or IoF wherever it lies, so it need not move.
  template <class V>
  WARPBOX_INLINE void collapse_to_middle(const Coordinates<V>& /*stored*/, int /*axis*/,
                                         Box<V>& /*a*/, Box<V>& /*b*/) const {}

  template <class V>
  WARPBOX_INLINE void collapse_backward(const Coordinates<V>& stored, int axis, V grad_size,
                                        Coordinates<V>& grad) const {
    grad[kSize + axis] += signed_size(stored, axis) < 0 ? grad_size : V{};
  }

  // What an inversion is measured against: the mean of the target's sides.
  template <class V>
  WARPBOX_INLINE V yardstick(const Box<V>& /*a*/, const Box<V>& b, int /*axis*/) const {
    return (b[kSize] + b[kSize + 1]) * 0.5F + static_cast<Real>(eps_);
  }

  template <class V>
  WARPBOX_INLINE void yardstick_backward(const Box<V>& /*a*/, const Box<V>& /*b*/, int /*axis*/,
                                         V grad, Pair<Box<V>>& grads) const {
    grads.second[kSize] += grad * 0.5F;
    grads.second[kSize + 1] += grad * 0.5F;
  }

 private:
  // A Box has the position, the sizes, the high parts of cosine and sine, and their low parts.
  static constexpr int kSize = 2;
  static constexpr int kAngle = 4;
  static constexpr int kJoined = 2 * kFields + 1;

  // The one array that `in_double` takes: both boxes, in the caller's order, and one more number.
  template <class V>
  WARPBOX_INLINE Array<V, kJoined> joined(const Box<V>& a, const Box<V>& b, V extra) const {
    Array<V, kJoined> both;
    WARPBOX_UNROLL
    for (int f = 0; f < kFields; ++f) {
      both[f] = exchanged_ ? b[f] : a[f];
      both[kFields + f] = exchanged_ ? a[f] : b[f];
    }
    both[2 * kFields] = extra;
    return both;
  }

  template <class D>
  WARPBOX_INLINE Rectangle<D> rectangle(const Array<D, kJoined>& both, int first) const {
    const D* box = &both[first];
    const D cos = box[kAngle] + box[kAngle + 2];
    const D sin = box[kAngle + 1] + box[kAngle + 3];
    const D across = box[kSize] * to_centre_;
    const D down = box[kSize + 1] * to_centre_;
    return {{box[0], box[1]},
            {across * cos + down * sin, down * cos - across * sin},
            {box[kSize] / 2, box[kSize + 1] / 2},
            cos,
            sin};
  }

  template <class D>
  struct Terms {
    decltype(D{} < D{}) near;  // overlapping or touching
    D base;                    // the union, or for IoF the first box's area
    D iou;
  };

  template <class D>
  WARPBOX_INLINE Terms<D> terms(const Rectangle<D>& first, const Rectangle<D>& second) const {
    const RelativeRectangle<D> relative(second, first);
    const D gap = relative.gap();
    D intersection{};
    if (any_lane(gap < 0)) {
      intersection =
          gap < 0 ? clamp(relative.intersection(), D{}, min(first.area(), second.area())) : D{};
    }
    const D base = over_first_ ? first.area() + nan_unless_finite(second.area())
                               : first.area() + second.area() - intersection;
    return {gap <= 0, base, ratio(intersection, base + eps_)};
  }

  // From the gradients of the intersection and of `own`'s area to those of its five coordinates.
  template <class D>
  WARPBOX_INLINE void box_gradient(const Rectangle<D>& own, const Rectangle<D>& other, const D* box,
                                   bool near, D grad_intersection, D grad_area, D* grad) const {
    typename RelativeRectangle<D>::Derivatives by{};
    if (near) by = RelativeRectangle<D>(own, other).derivatives();
    const D shift[2] = {grad_intersection * by.shift[0], grad_intersection * by.shift[1]};
    grad[0] = shift[0] * own.cos + shift[1] * own.sin;
    grad[1] = shift[1] * own.cos - shift[0] * own.sin;
    // Where the position is a corner, the sizes and the angle also move the centre.
    WARPBOX_UNROLL
    for (int i = 0; i < 2; ++i) {
      const D grad_size = grad_intersection * by.size[i] + grad_area * 2 * own.half[1 - i];
      grad[kSize + i] = grad_size + shift[i] * to_centre_;
    }
    const D swing = (shift[0] * box[kSize + 1] - shift[1] * box[kSize]) * to_centre_;
    grad[kAngle] = (grad_intersection * by.turn + swing) * kRadiansPerDegree;
  }

  double eps_;
  double to_centre_;  // as a fraction of the sizes
  bool over_first_;
  bool exchanged_;
};

}  // namespace warpbox
