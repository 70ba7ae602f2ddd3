// The matcher's rules, for the CPU and CUDA alike.
//
// A first pass finds each anchor's best target and, for the low-quality rule, each target's best
// IoU. That rule then computes the IoUs again, with the same bits, to find the anchors that have
// it.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "boxes/jobs.h"
#include "boxes/metric.h"

namespace warpbox {

// IoUs as integers in the same order, with NaN greatest, so that an integer atomic can keep the
// best.
template <class Real>
using IouRank = std::conditional_t<sizeof(Real) == 8, long long, int>;

template <class Rank, class V>
WARPBOX_INLINE Rank rank_of(V iou) {
  return __builtin_bit_cast(Rank, iou) & std::numeric_limits<ScalarOf<Rank>>::max();
}

// An IoU as box_iou rounds it, so that ties and thresholds fall as they do on its matrix.
template <class V>
WARPBOX_INLINE V as_result(const MatchBoxes& job, V iou) {
  if constexpr (std::is_same_v<V, double>) {
    if (job.options.result == DType::kFloat) return static_cast<float>(iou);
#ifdef WARPBOX_ISA
  } else if constexpr (std::is_same_v<ScalarOf<V>, double>) {
    using Floats = Vector<float, kLanes<double>>;
    if (job.options.result == DType::kFloat) {
      return widen_to_double(__builtin_convertvector(iou, Floats));
    }
#endif
  }
  return iou;
}

// Whether a target's best anchors may owe their match to the low-quality rule.
template <class Real>
WARPBOX_INLINE bool needs_rescue(const MatchBoxes& job, Real best_iou) {
  return best_iou > 0 && best_iou < static_cast<Real>(job.high);
}

template <class Real>
WARPBOX_INLINE int64_t final_match(const MatchBoxes& job, int64_t best_target, Real iou,
                                   bool rescued) {
  if (rescued) return best_target;
  if (iou < static_cast<Real>(job.low)) return -1;
  return iou < static_cast<Real>(job.high) ? -2 : best_target;
}

// Matching is always by IoU, so it needs none of the other metrics.
template <class Visitor>
void visit_matching_metric(const IouOptions& options, const Visitor& visitor) {
  visit_real(options.precision, [&]<class Real>(Real) {
    if (is_rotated(options.format)) return visitor(RotatedIou<Real>(options));
    visit_axis_aligned<IouKind::kIou, Real>(options, visitor);
  });
}

}  // namespace warpbox
