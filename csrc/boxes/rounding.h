// Comparing an overlap that was computed in double as the float that box_iou would return.
#pragma once

#include <type_traits>

#include "boxes/jobs.h"
#include "core/math.h"

namespace warpbox {

// An IoU as box_iou rounds it, so that ties and thresholds fall as they do on its matrix.
template <class V>
WARPBOX_INLINE V as_result(const IouOptions& options, V iou) {
  if constexpr (std::is_same_v<V, double>) {
    if (options.result == DType::kFloat) return static_cast<float>(iou);
#ifdef WARPBOX_ISA
  } else if constexpr (std::is_same_v<ScalarOf<V>, double>) {
    using Floats = Vector<float, kLanes<double>>;
    if (options.result == DType::kFloat) {
      return widen_to_double(__builtin_convertvector(iou, Floats));
    }
#endif
  }
  return iou;
}

// A threshold in the same dtype.
inline double threshold_as_result(const IouOptions& options, double threshold) {
  // GCC 12's vectoriser would drop a plain conversion to float and back.
  const volatile auto as_float = static_cast<float>(threshold);
  return options.result == DType::kFloat ? as_float : threshold;
}

}  // namespace warpbox
