// One aligned pair's term (see AlignedPairs) and its gradients, for the CPU and CUDA alike.
//
// An inverted prediction is empty, and so would get no gradient and never recover. A loss collapses
// each inverted side to its middle and adds the penalty d / (d + s), where d is how far the side is
// inverted and s is a length that the metric chooses, its `yardstick`.
#pragma once

#include "boxes/arithmetic.h"
#include "boxes/jobs.h"
#include "boxes/metric.h"

namespace warpbox {

template <class Metric, class V>
struct AlignedPair {
  CoordinatesOf<Metric, V> first, second;
  V weight;
};

// A pair's boxes as the metric compares them, and the penalty for an inverted first one.
template <class Metric, class V>
class PreparedPair {
 public:
  WARPBOX_INLINE PreparedPair(const Metric& metric, bool loss, const AlignedPair<Metric, V>& pair)
      : a(metric.prepare(pair.first)), b(metric.prepare(pair.second)) {
    decltype(V{} < 0) negative{};
    WARPBOX_UNROLL
    for (int axis = 0; axis < kAxes; ++axis) {
      sizes_[axis] = metric.signed_size(pair.first, axis);
      negative |= sizes_[axis] < 0;
    }
    inverted_ = loss && any_lane(negative);
    if (!inverted_) [[likely]]
      return;
    WARPBOX_UNROLL
    for (int axis = 0; axis < kAxes; ++axis) {
      metric.collapse_to_middle(pair.first, axis, a, b);
      const V depth = -sizes_[axis];
      penalty += depth > 0 ? depth / (depth + metric.yardstick(a, b, axis)) : V{};
    }
  }

  // From the gradients of the two boxes and of the penalty to those of the stored coordinates.
  WARPBOX_INLINE Pair<CoordinatesOf<Metric, V>> backward(const Metric& metric,
                                                         const AlignedPair<Metric, V>& pair,
                                                         Pair<BoxOf<Metric, V>> grad_boxes,
                                                         V grad_penalty) const {
    V grad_sizes[kAxes] = {};
    if (inverted_) [[unlikely]] {
      WARPBOX_UNROLL
      for (int axis = 0; axis < kAxes; ++axis) {
        const V depth = -sizes_[axis];
        const V yardstick = metric.yardstick(a, b, axis);
        const V per_length = gradient_ratio(grad_penalty, depth + yardstick);
        grad_sizes[axis] = -per_length * ratio(yardstick, depth + yardstick);
        const V grad_yardstick = depth > 0 ? -per_length * ratio(depth, depth + yardstick) : V{};
        metric.yardstick_backward(a, b, axis, grad_yardstick, grad_boxes);
      }
    }
    auto grad_first = metric.prepare_backward(pair.first, grad_boxes.first);
    if (inverted_) [[unlikely]] {
      WARPBOX_UNROLL
      for (int axis = 0; axis < kAxes; ++axis) {
        metric.collapse_backward(pair.first, a, axis, grad_sizes[axis], grad_first);
      }
    }
    return {grad_first, metric.prepare_backward(pair.second, grad_boxes.second)};
  }

  BoxOf<Metric, V> a, b;
  V penalty{};

 private:
  static constexpr int kAxes = Metric::kAxes;

  V sizes_[kAxes];
  bool inverted_;  // in any lane
};

// A mask selects and does not multiply, since 0 times NaN would be NaN. Any byte but 0 is true.
template <class V>
WARPBOX_INLINE V weighted(const AlignedPairs& pairs, V weight, V value) {
  return pairs.weight_is_mask ? (weight == 0 ? V{} : value) : weight * value;
}

template <class Metric, class V>
WARPBOX_INLINE V aligned_term(const Metric& metric, const AlignedPairs& pairs,
                              const AlignedPair<Metric, V>& pair) {
  const PreparedPair<Metric, V> boxes(metric, pairs.loss, pair);
  const V value = metric.value(boxes.a, boxes.b);
  if (!pairs.loss) return value;
  return weighted(pairs, pair.weight, 1 - value + boxes.penalty) * splat<V>(pairs.scale);
}

template <class Metric, class V>
WARPBOX_INLINE AlignedPair<Metric, V> aligned_term_backward(const Metric& metric,
                                                            const AlignedPairs& pairs,
                                                            const AlignedPair<Metric, V>& pair,
                                                            V grad_term) {
  const PreparedPair<Metric, V> boxes(metric, pairs.loss, pair);
  const V scaled = grad_term * splat<V>(pairs.scale);
  const V grad_loss = weighted(pairs, pair.weight, scaled);
  const V grad_weight = scaled * (1 - metric.value(boxes.a, boxes.b) + boxes.penalty);
  auto grads = boxes.backward(
      metric, pair, metric.value_backward(boxes.a, boxes.b, pairs.loss ? -grad_loss : grad_term),
      grad_loss);
  if (pairs.weight_is_mask) {
    WARPBOX_UNROLL
    for (int c = 0; c < Metric::kCoordinates; ++c) {
      grads.first[c] = weighted(pairs, pair.weight, grads.first[c]);
      grads.second[c] = weighted(pairs, pair.weight, grads.second[c]);
    }
  }
  return {grads.first, grads.second, grad_weight};
}

}  // namespace warpbox
