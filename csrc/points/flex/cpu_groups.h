// Turning a count known at run time into compile-time sizes, so that an array of that many vectors
// can stay in registers.
#pragma once

#include "core/tiles.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

// Cuts `count` vectors into groups of nearly equal size, at most kMost, and calls
// `body.operator()<size>(first)` for each.
template <int kMost, class Body>
WARPBOX_INLINE void for_each_vector_group(int64_t count, const Body& body) {
  static_assert(kMost <= 4);
  for (int64_t first = 0, groups = ceil_div(count, kMost); groups > 0; --groups) {
    const int64_t size = ceil_div(count - first, groups);
    if (size == 1) body.template operator()<1>(first);
    if (size == 2) body.template operator()<2>(first);
    if (size == 3) body.template operator()<kMost >= 3 ? 3 : 1>(first);
    if (size == 4) body.template operator()<kMost>(first);
    first += size;
  }
}

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
