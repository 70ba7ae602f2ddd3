// IoU and its relatives for axis-aligned boxes, with their derivatives, for the CPU and CUDA alike.
// docs/boxes.md has the formulas. GIoU is from Rezatofighi et al., "Generalized Intersection over
// Union" (CVPR 2019), and DIoU and CIoU are from Zheng et al., "Distance-IoU Loss" (AAAI 2020).
//
// A metric works in two steps, so that pairwise kernels do the first only once for each box:
// `prepare` turns stored coordinates into a Box, and `value` compares two of those. Each step has
// a `_backward`, which is its chain rule written out (reverse-mode differentiation). There a Box
// holds gradients. V is a number in a CUDA thread, and a SIMD vector of numbers on the CPU.
#pragma once

#include "boxes/arithmetic.h"
#include "boxes/interval.h"
#include "boxes/jobs.h"
#include "core/array.h"
#include "core/atan2.h"
#include "core/math.h"

namespace warpbox {

// Intervals is CornerIntervals or SizedIntervals.
template <IouKind kKind, class Intervals, class T>
class AxisAlignedIou {
 public:
  using Real = T;
  static constexpr int kCoordinates = 4;
  static constexpr int kAxes = 2;
  static constexpr int kFields = kKind == IouKind::kCiou ? 6 : 5;
  template <class V>
  using Coordinates = Array<V, kCoordinates>;
  template <class V>
  using Box = Array<V, kFields>;

  WARPBOX_INLINE explicit AxisAlignedIou(const IouOptions& options)
      : eps_(static_cast<Real>(options.eps)),
        intervals_(options.format),
        detach_alpha_(options.detach_alpha),
        exchanged_(options.exchanged) {}

  template <class V>
  WARPBOX_INLINE Box<V> prepare(const Coordinates<V>& stored) const {
    Box<V> box;
    WARPBOX_UNROLL
    for (int axis = 0; axis < 2; ++axis) {
      set_along(box, axis, intervals_.clamped(along(stored, axis)));
    }
    // The sides round as the overlaps do, so that a box has exactly 1 with itself.
    // The area also carries any NaN coordinate to the result, past min and max.
    const V width = intervals_.size(along(box, 0));
    const V height = intervals_.size(along(box, 1));
    box[kArea] = width * height;
    if constexpr (kKind == IouKind::kCiou) {
      const V aspect = first_quadrant_atan2(width, height) * kQuarterTurnsPerRadian;
      box[kAspect] = width + height == 0 ? splat<V>(kAspectOfPoint) : aspect;
    }
    return box;
  }

  template <class V>
  WARPBOX_INLINE Coordinates<V> prepare_backward(const Coordinates<V>& stored,
                                                 const Box<V>& grad) const {
    const Box<V> box = prepare(stored);
    const V width = intervals_.size(along(box, 0));
    const V height = intervals_.size(along(box, 1));
    V grad_side[2] = {grad[kArea] * height, grad[kArea] * width};
    if constexpr (kKind == IouKind::kCiou) {
      const V turn =
          gradient_ratio(grad[kAspect] * kQuarterTurnsPerRadian, width * width + height * height);
      grad_side[0] += turn * height;
      grad_side[1] -= turn * width;
    }
    Coordinates<V> result;
    WARPBOX_UNROLL
    for (int axis = 0; axis < 2; ++axis) {
      const Pair<V> grad_ends{grad[kLow + axis] - grad_side[axis],
                              grad[kHigh + axis] + grad_side[axis]};
      set_along(result, axis, intervals_.ends_backward(along(stored, axis), grad_ends));
    }
    return result;
  }

  template <class V>
  WARPBOX_INLINE V value(const Box<V>& a, const Box<V>& b) const {
    const Terms<V> t = terms(a, b);
    if constexpr (kKind == IouKind::kGiou) {
      return t.iou - ratio(t.hull_area - t.base, t.hull_area + eps_);
    }
    if constexpr (kKind == IouKind::kDiou) return t.iou - t.distance_penalty;
    if constexpr (kKind == IouKind::kCiou) return t.iou - t.distance_penalty - t.alpha * t.v;
    return t.iou;
  }

  template <class V>
  WARPBOX_INLINE Pair<Box<V>> value_backward(const Box<V>& a, const Box<V>& b, V grad) const {
    const Terms<V> t = terms(a, b);
    Box<V> grad_a{};
    Box<V> grad_b{};

    V grad_iou = grad;
    if constexpr (kKind == IouKind::kCiou) {
      // αv = v² / (1 - iou + v) has the derivatives α² by iou and 2α - α² by v.
      const V alpha_squared = t.alpha * t.alpha;
      if (!detach_alpha_) grad_iou -= grad * alpha_squared;
      const V by_v = detach_alpha_ ? t.alpha : 2 * t.alpha - alpha_squared;
      grad_b[kAspect] = 2 * grad * by_v * t.aspect_difference;
      grad_a[kAspect] = -grad_b[kAspect];
    }

    V grad_intersection = gradient_ratio(grad_iou, t.base + eps_);
    V grad_base = -grad_intersection * t.iou;
    V grad_hull[2] = {};
    V grad_offset[2] = {};
    if constexpr (kKind == IouKind::kGiou) {
      const V per_area = gradient_ratio(grad, t.hull_area + eps_);
      // A quotient of its own: one minus the penalty would cancel to 0 for distant boxes.
      const V grad_hull_area = -per_area * ratio(t.base + eps_, t.hull_area + eps_);
      grad_base += per_area;
      grad_hull[0] = grad_hull_area * t.hull[1];
      grad_hull[1] = grad_hull_area * t.hull[0];
    } else if constexpr (kUsesDistance) {
      const V per_square = gradient_ratio(grad, t.diagonal_squared + eps_);
      WARPBOX_UNROLL
      for (int axis = 0; axis < 2; ++axis) {
        grad_hull[axis] = 2 * per_square * t.distance_penalty * t.hull[axis];
        grad_offset[axis] = -per_square * t.offset[axis];
      }
    }

    if constexpr (kKind == IouKind::kIof) {
      grad_a[kArea] = exchanged_ ? V{} : grad_base;
      grad_b[kArea] = exchanged_ ? grad_base : V{};
    } else {
      grad_a[kArea] = grad_b[kArea] = grad_base;
      grad_intersection -= grad_base;
    }

    WARPBOX_UNROLL
    for (int axis = 0; axis < 2; ++axis) {
      const Relation<V>& ends = t.relation[axis];
      const V grad_overlap = ends.overlap < 0 ? V{} : grad_intersection * t.overlap[1 - axis];
      const Pair<V> lows = split_gradient(ends.low_offset, grad_overlap, grad_hull[axis]);
      const Pair<V> highs = split_gradient(ends.high_offset, grad_hull[axis], grad_overlap);
      const V pull = grad_offset[axis];
      set_along(grad_a, axis, {pull - lows.first, highs.first + pull});
      set_along(grad_b, axis, {-lows.second - pull, highs.second - pull});
    }
    return {grad_a, grad_b};
  }

  // The next five functions serve the penalty for an inverted prediction: see aligned.h.
  template <class V>
  WARPBOX_INLINE V signed_size(const Coordinates<V>& stored, int axis) const {
    return intervals_.size(along(stored, axis));
  }

  // Moves `a` to its middle if it is inverted along `axis`. Both boxes are then measured from its
  // first coordinate, since far from the origin that middle would be rounded.
  template <class V>
  WARPBOX_INLINE void collapse_to_middle(const Coordinates<V>& stored, int axis, Box<V>& a,
                                         Box<V>& b) const {
    const V size = signed_size(stored, axis);
    const V shift = size < 0 ? -stored[axis] : V{};
    const V middle = size < 0 ? size * intervals_.to_middle() : V{};
    set_along(a, axis, intervals_.moved(intervals_.moved(along(a, axis), shift), middle));
    set_along(b, axis, intervals_.moved(along(b, axis), shift));
  }

  // `prepare_backward` leaves an inverted side at its first coordinate. This adds to its `grad`
  // the effect of the move to the middle, and the penalty's `grad_size`.
  template <class V>
  WARPBOX_INLINE void collapse_backward(const Coordinates<V>& stored, const Box<V>& /*a*/, int axis,
                                        V grad_size, Coordinates<V>& grad) const {
    const V total = grad_size + grad[axis] * intervals_.to_middle();
    const Pair<V> more = intervals_.size_backward(signed_size(stored, axis) < 0 ? total : V{});
    grad[axis] += more.first;
    grad[axis + 2] += more.second;
  }

  // What an inversion is measured against: the enclosing box's side.
  template <class V>
  WARPBOX_INLINE V yardstick(const Box<V>& a, const Box<V>& b, int axis) const {
    return relation(a, b, axis).hull + eps_;
  }

  template <class V>
  WARPBOX_INLINE void yardstick_backward(const Box<V>& a, const Box<V>& b, int axis, V grad,
                                         Pair<Box<V>>& grads) const {
    const Relation<V> ends = relation(a, b, axis);
    const Pair<V> lows = split_gradient(ends.low_offset, V{}, grad);
    const Pair<V> highs = split_gradient(ends.high_offset, grad, V{});
    grads.first[kLow + axis] -= lows.first;
    grads.second[kLow + axis] -= lows.second;
    grads.first[kHigh + axis] += highs.first;
    grads.second[kHigh + axis] += highs.second;
  }

 private:
  // A Box begins with four numbers that are laid out as the stored coordinates are. In a gradient,
  // whatever the format, these belong to the low ends of x and y, and then to the high ends.
  static constexpr int kLow = 0;
  static constexpr int kHigh = 2;
  static constexpr int kArea = 4;
  static constexpr int kAspect = 5;  // atan2(width, height) in quarter turns

  static constexpr Real kAspectOfPoint = -1;
  static constexpr Real kQuarterTurnsPerRadian = 0.63661977236758134;
  static constexpr bool kUsesDistance = kKind == IouKind::kDiou || kKind == IouKind::kCiou;

  // The intermediate results of all five kinds. The compiler drops whatever a caller does not use.
  template <class V>
  struct Terms {
    Relation<V> relation[2];
    V overlap[2];
    V base;  // IoU's divisor: the union, or for IoF the first box's area
    V iou;
    V hull[2], hull_area, diagonal_squared;  // of the enclosing box
    V offset[2], distance_penalty;           // between the centres
    V aspect_difference, v, alpha;           // CIoU's, named as in its paper
  };

  template <class V>
  WARPBOX_INLINE Terms<V> terms(const Box<V>& a, const Box<V>& b) const {
    Terms<V> t;
    WARPBOX_UNROLL
    for (int axis = 0; axis < 2; ++axis) {
      const Relation<V>& ends = t.relation[axis] = relation(a, b, axis);
      t.overlap[axis] = max(ends.overlap, V{});
      t.hull[axis] = ends.hull;
      // Subtracting first keeps the precision of small boxes far from the origin.
      t.offset[axis] = (ends.low_offset + ends.high_offset) * 0.5F;
    }
    const V intersection = t.overlap[0] * t.overlap[1];
    if constexpr (kKind == IouKind::kIof) {
      const V own = exchanged_ ? b[kArea] : a[kArea];
      const V other = exchanged_ ? a[kArea] : b[kArea];
      t.base = is_nan(other) ? other : own;
    } else {
      t.base = (a[kArea] + b[kArea]) - intersection;
    }
    t.iou = ratio(intersection, t.base + eps_);
    t.hull_area = t.hull[0] * t.hull[1];
    t.diagonal_squared = t.hull[0] * t.hull[0] + t.hull[1] * t.hull[1];
    t.distance_penalty =
        ratio(t.offset[0] * t.offset[0] + t.offset[1] * t.offset[1], t.diagonal_squared + eps_);
    if constexpr (kKind == IouKind::kCiou) {
      const auto either_is_point = min(a[kAspect], b[kAspect]) == kAspectOfPoint;
      t.aspect_difference = either_is_point ? V{} : a[kAspect] - b[kAspect];
      t.v = t.aspect_difference * t.aspect_difference;
      t.alpha = ratio(t.v, (1 - t.iou) + t.v + eps_);
    }
    return t;
  }

  template <class V, int kCount>
  WARPBOX_INLINE static Pair<V> along(const Array<V, kCount>& box, int axis) {
    return {box[axis], box[axis + 2]};
  }

  template <class V, int kCount>
  WARPBOX_INLINE static void set_along(Array<V, kCount>& box, int axis, Pair<V> interval) {
    box[axis] = interval.first;
    box[axis + 2] = interval.second;
  }

  template <class V>
  WARPBOX_INLINE Relation<V> relation(const Box<V>& a, const Box<V>& b, int axis) const {
    return intervals_.relation(along(a, axis), along(b, axis));
  }

  Real eps_;
  Intervals intervals_;
  bool detach_alpha_;
  bool exchanged_;
};

}  // namespace warpbox
