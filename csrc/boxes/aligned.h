// One aligned pair's term (see AlignedPairs) and its gradients, for the CPU and CUDA alike.
#pragma once

#include "boxes/jobs.h"
#include "boxes/metric.h"

namespace warpbox {

template <class Metric, class V>
struct AlignedPair {
  CoordinatesOf<Metric, V> first, second;
  V weight;
};

// A loss reorders an inverted prediction, which would otherwise get no gradient and never recover.
WARPBOX_INLINE Inverted rule_for_first(const AlignedPairs& pairs) {
  return pairs.loss ? Inverted::kReorder : Inverted::kCollapse;
}

template <class Metric, class V>
WARPBOX_INLINE V aligned_term(const Metric& metric, const AlignedPairs& pairs,
                              const AlignedPair<Metric, V>& pair) {
  const V value =
      metric.value(metric.prepare(pair.first, rule_for_first(pairs)), metric.prepare(pair.second));
  return pairs.loss ? pair.weight * (1 - value) * splat<V>(pairs.scale) : value;
}

template <class Metric, class V>
WARPBOX_INLINE AlignedPair<Metric, V> aligned_term_backward(const Metric& metric,
                                                            const AlignedPairs& pairs,
                                                            const AlignedPair<Metric, V>& pair,
                                                            V grad_term) {
  const Inverted rule = rule_for_first(pairs);
  const auto a = metric.prepare(pair.first, rule);
  const auto b = metric.prepare(pair.second);
  const V scaled = grad_term * splat<V>(pairs.scale);
  const auto grads = metric.value_backward(a, b, pairs.loss ? -scaled * pair.weight : grad_term);
  return {metric.prepare_backward(pair.first, grads.first, rule),
          metric.prepare_backward(pair.second, grads.second), scaled * (1 - metric.value(a, b))};
}

}  // namespace warpbox
