#pragma once

#include "core/math.h"

namespace warpbox {

// The first maximum wins, and a NaN wins over everything after it. Until started, it is 0 at -1.
template <class V, class Index>
struct RunningMaximum {
  V value{};
  Index index = Index{} - 1;

  WARPBOX_INLINE void start(V first, Index its_index) {
    value = first;
    index = its_index;
  }

  WARPBOX_INLINE void offer(V candidate, Index its_index) {
    const auto stays = (candidate <= value) | is_nan(value);
    index = stays ? index : its_index;
    value = stays ? value : candidate;
  }
};

}  // namespace warpbox
