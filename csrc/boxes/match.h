// The rules that assign targets to anchors, for the CPU and CUDA alike. They are those of Ren et
// al., "Faster R-CNN" (NeurIPS 2015), as torchvision's Matcher has them.
//
// The IoU matrix is never stored. A first pass finds each anchor's best target and each target's
// best IoU. The low-quality rule "rescues" an anchor that is some target's best, however low their
// IoU. To find those, a second pass computes the IoUs again, and gets the same bits.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "boxes/jobs.h"
#include "boxes/metric.h"
#include "boxes/rounding.h"

namespace warpbox {

// An IoU's key is its bits without the sign, as an integer. IEEE 754 numbers that are not negative
// sort as their bits do, with NaN greatest, so an integer atomic maximum can keep the best IoU.
template <class Real>
using IouKey = std::conditional_t<sizeof(Real) == 8, long long, int>;

template <class Key, class V>
WARPBOX_INLINE Key key_of(V iou) {
  constexpr auto kAllButSign = std::numeric_limits<ScalarOf<Key>>::max();
  return __builtin_bit_cast(Key, iou) & kAllButSign;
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
    if (is_rotated(options.format)) return visit_rotated<Real>(options, visitor);
    visit_axis_aligned<IouKind::kIou, Real>(options, visitor);
  });
}

}  // namespace warpbox
