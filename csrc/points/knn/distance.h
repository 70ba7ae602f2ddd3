// The one way in which distances are computed.
#pragma once

#include "core/math.h"

namespace warpbox {

// Sums the squares of `gap_along(axis)`, in order. Distances to points and to boxes both come from
// here and round alike, so a box never seems farther than a point in it. kDims is the number of
// axes, or 0 to take it from `dims`.
template <int kDims, class Gap>
WARPBOX_INLINE auto sum_of_squares(int dims, const Gap& gap_along) {
  decltype(gap_along(0)) sum{};
  if constexpr (kDims > 0) {
    WARPBOX_UNROLL
    for (int axis = 0; axis < kDims; ++axis) {
      const auto gap = gap_along(axis);
      sum = axis == 0 ? gap * gap : sum + gap * gap;
    }
  } else {
    for (int axis = 0; axis < dims; ++axis) {
      const auto gap = gap_along(axis);
      sum += gap * gap;
    }
  }
  return sum;
}

// How far a coordinate lies outside the range from `low` to `high`.
template <class V, class Bound>
WARPBOX_INLINE V gap_to_range(V coordinate, Bound low, Bound high) {
  return max(max(low - coordinate, coordinate - high), V{});
}

}  // namespace warpbox
