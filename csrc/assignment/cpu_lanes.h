#pragma once

#include "core/cpu/simd.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

// A butterfly reduction, as in sum_lanes. It may drop a NaN.
template <class V>
WARPBOX_INLINE ScalarOf<V> greatest_lane(V vector) {
  using T = ScalarOf<V>;
  WARPBOX_UNROLL
  for (int distance = kLanes<T> / 2; distance > 0; distance /= 2) {
    vector = max(vector, permute(vector, lane_numbers<T>() ^ distance));
  }
  return vector[0];
}

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
