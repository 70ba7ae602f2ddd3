// The cost of giving a target to a query, for the CPU and CUDA alike. It is that of Carion et al.,
// "End-to-End Object Detection with Transformers" (ECCV 2020). The focal class term is that of Zhu
// et al., "Deformable DETR" (ICLR 2021).
#pragma once

#include "assignment/jobs.h"
#include "core/elementary.h"
#include "core/logarithm.h"
#include "core/math.h"

namespace warpbox {

// e⁻ˣ for any x that is not negative. What it gives for a large x is too small to change a cost.
template <class V>
WARPBOX_INLINE V exp_of_minus(V x) {
  return decay(clamp_keeping_nan(x, V{}, splat<V>(kLongestDecay<ScalarOf<V>>))).left;
}

// The focal loss of calling the class present, less that of calling it absent.
template <class V>
WARPBOX_INLINE V focal_cost(V logit) {
  // The sigmoid p, 1 - p and both their logarithms come from one number that cannot overflow.
  const V small = exp_of_minus(absolute(logit));
  const V likelier = 1 / (1 + small);
  const V p = logit < 0 ? small * likelier : likelier;
  const V not_p = logit < 0 ? likelier : small * likelier;
  const V shared = logarithm(1 + small);
  return 0.25F * (not_p * not_p) * (max(-logit, V{}) + shared) -
         0.75F * (p * p) * (max(logit, V{}) + shared);
}

// Of a query's logits, `greatest` is the greatest and `total` the sum of e^(logit - greatest).
template <class V>
WARPBOX_INLINE V softmax_cost(V logit, V greatest, V total) {
  return -exp_of_minus(greatest - logit) / total;
}

template <class V>
class CostWeights {
 public:
  WARPBOX_INLINE explicit CostWeights(const MatchQueries& job)
      : of_class_(splat<V>(job.class_weight)),
        of_l1_(splat<V>(job.l1_weight)),
        of_overlap_(splat<V>(job.iou_weight)) {}

  WARPBOX_INLINE V cost(V class_cost, V l1, V overlap) const {
    return of_class_ * class_cost + of_l1_ * l1 - of_overlap_ * overlap;
  }

 private:
  V of_class_, of_l1_, of_overlap_;
};

}  // namespace warpbox
