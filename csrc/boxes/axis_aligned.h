// The five axis-aligned measures and their derivatives, for the CPU and CUDA alike.
//
// A metric works in two steps, so that pairwise kernels do the first only once for each box:
// `prepare` turns stored coordinates into a Box, and `value` compares two of those. Each step has
// a `_backward` twin, in which a Box holds the gradient of each of its fields.
#pragma once

#include "boxes/interval.h"
#include "boxes/jobs.h"
#include "core/array.h"
#include "core/math.h"

namespace warpbox {

template <IouKind kKind, class T>
class AxisAlignedIou {
 public:
  using Real = T;
  static constexpr int kCoordinates = 4;
  static constexpr int kFields = kKind == IouKind::kCiou ? 6 : 5;
  template <class V>
  using Coordinates = Array<V, kCoordinates>;
  template <class V>
  using Box = Array<V, kFields>;

  WARPBOX_INLINE explicit AxisAlignedIou(const IouOptions& options)
      : eps_(static_cast<Real>(options.eps)),
        format_(options.format),
        detach_alpha_(options.detach_alpha),
        exchanged_(options.exchanged) {}

  template <class V>
  WARPBOX_INLINE Box<V> prepare(const Coordinates<V>& stored,
                                Inverted rule = Inverted::kCollapse) const {
    Box<V> box;
    WARPBOX_UNROLL
    for (int axis = 0; axis < 2; ++axis) {
      const Pair<V> ends = interval_ends<V>(format_, rule, {stored[axis], stored[axis + 2]});
      box[kLow + axis] = ends.first;
      box[kHigh + axis] = ends.second;
    }
    // From the same corners as the intersection, so that a box has exactly 1 with itself.
    // The area also carries any NaN coordinate to the result, past min and max.
    const V width = side(box, 0);
    const V height = side(box, 1);
    box[kArea] = width * height;
    if constexpr (kKind == IouKind::kCiou) {
      const V aspect = first_quadrant_atan2(width, height) * kQuarterTurnsPerRadian;
      box[kAspect] = width + height == 0 ? splat<V>(kAspectOfPoint) : aspect;
    }
    return box;
  }

  template <class V>
  WARPBOX_INLINE Coordinates<V> prepare_backward(const Coordinates<V>& stored, const Box<V>& grad,
                                                 Inverted rule = Inverted::kCollapse) const {
    const Box<V> box = prepare(stored, rule);
    const V width = side(box, 0);
    const V height = side(box, 1);
    V grad_side[2] = {grad[kArea] * height, grad[kArea] * width};
    if constexpr (kKind == IouKind::kCiou) {
      const V turn = ratio(grad[kAspect] * kQuarterTurnsPerRadian, width * width + height * height);
      grad_side[0] += turn * height;
      grad_side[1] -= turn * width;
    }
    Coordinates<V> result;
    WARPBOX_UNROLL
    for (int axis = 0; axis < 2; ++axis) {
      const Pair<V> pair = interval_ends_backward<V>(
          format_, rule, {stored[axis], stored[axis + 2]},
          {grad[kLow + axis] - grad_side[axis], grad[kHigh + axis] + grad_side[axis]});
      result[axis] = pair.first;
      result[axis + 2] = pair.second;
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
    Box<V> grad_a;
    Box<V> grad_b;

    V grad_iou = grad;
    if constexpr (kKind == IouKind::kCiou) {
      // αv = v² / (1 - iou + v) has the derivatives α² by iou and 2α - α² by v.
      const V alpha_squared = t.alpha * t.alpha;
      if (!detach_alpha_) grad_iou -= grad * alpha_squared;
      const V slope = detach_alpha_ ? t.alpha : 2 * t.alpha - alpha_squared;
      grad_b[kAspect] = 2 * grad * slope * t.aspect_difference;
      grad_a[kAspect] = -grad_b[kAspect];
    }

    V grad_intersection = ratio(grad_iou, t.base + eps_);
    V grad_base = -grad_intersection * t.iou;
    V grad_hull[2] = {};
    V grad_offset[2] = {};
    if constexpr (kKind == IouKind::kGiou) {
      const V per_area = ratio(grad, t.hull_area + eps_);
      // A quotient of its own: one minus the penalty would cancel to 0 for distant boxes.
      const V grad_hull_area = -per_area * ratio(t.base + eps_, t.hull_area + eps_);
      grad_base += per_area;
      grad_hull[0] = grad_hull_area * t.hull[1];
      grad_hull[1] = grad_hull_area * t.hull[0];
    } else if constexpr (kUsesDistance) {
      const V per_square = ratio(grad, t.diagonal_squared + eps_);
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
      const V grad_overlap =
          t.signed_overlap[axis] < 0 ? V{} : grad_intersection * t.overlap[1 - axis];
      // At each end, the inner of the two edges bounds the overlap and the outer one the hull.
      const int low = kLow + axis;
      const int high = kHigh + axis;
      const Pair<V> lows = share(a[low], b[low], grad_overlap, grad_hull[axis]);
      const Pair<V> highs = share(b[high], a[high], grad_overlap, grad_hull[axis]);
      grad_a[low] = -lows.first;
      grad_b[low] = -lows.second;
      grad_a[high] = highs.first;
      grad_b[high] = highs.second;
      if constexpr (kUsesDistance) {
        grad_a[low] += grad_offset[axis];
        grad_a[high] += grad_offset[axis];
        grad_b[low] -= grad_offset[axis];
        grad_b[high] -= grad_offset[axis];
      }
    }
    return {grad_a, grad_b};
  }

 private:
  // A Box's fields. The first two are followed by their twins for y.
  static constexpr int kLow = 0;
  static constexpr int kHigh = 2;
  static constexpr int kArea = 4;
  static constexpr int kAspect = 5;  // atan2(width, height) in quarter turns

  static constexpr Real kAspectOfPoint = -1;
  static constexpr Real kQuarterTurnsPerRadian = 0.63661977236758134;
  static constexpr bool kUsesDistance = kKind == IouKind::kDiou || kKind == IouKind::kCiou;

  // What the kinds are made of. The compiler drops whatever a caller does not use.
  template <class V>
  struct Terms {
    V signed_overlap[2], overlap[2];
    V base;  // the union, or for IoF the first box's area
    V iou;
    V hull[2], hull_area, diagonal_squared;  // of the enclosing box
    V offset[2], distance_penalty;           // between the centres
    V aspect_difference, v, alpha;
  };

  template <class V>
  WARPBOX_INLINE Terms<V> terms(const Box<V>& a, const Box<V>& b) const {
    Terms<V> t;
    WARPBOX_UNROLL
    for (int axis = 0; axis < 2; ++axis) {
      const int low = kLow + axis;
      const int high = kHigh + axis;
      t.signed_overlap[axis] = min(a[high], b[high]) - max(a[low], b[low]);
      t.overlap[axis] = max(t.signed_overlap[axis], V{});
      t.hull[axis] = max(a[high], b[high]) - min(a[low], b[low]);
      // Subtracting first keeps the precision of small boxes far from the origin.
      t.offset[axis] = ((a[low] - b[low]) + (a[high] - b[high])) * 0.5F;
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

  template <class V>
  WARPBOX_INLINE static V side(const Box<V>& box, int axis) {
    return box[kHigh + axis] - box[kLow + axis];
  }

  // (inner, outer) if x > y, (outer, inner) if x < y, and half of each for both at a tie.
  template <class V>
  WARPBOX_INLINE static Pair<V> share(V x, V y, V inner, V outer) {
    const V half = (inner + outer) * 0.5F;
    return {x > y ? inner : (x < y ? outer : half), x > y ? outer : (x < y ? inner : half)};
  }

  Real eps_;
  BoxFormat format_;
  bool detach_alpha_;
  bool exchanged_;
};

}  // namespace warpbox
