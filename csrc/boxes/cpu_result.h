// Writing a dense result, which is float even where wide integers are computed in double.
#pragma once

#include <cstdint>

#include "core/cpu/convert.h"
#include "core/view.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

// Give it a local copy of the view, which the compiler knows that no store changes.
template <int kRank, class V>
WARPBOX_INLINE void store_results(const MutableView<kRank>& view, int64_t first, V values,
                                  int count) {
  if constexpr (sizeof(ScalarOf<V>) > sizeof(float)) {
    if (view.dtype == DType::kFloat)
      return store_narrowed(view.template at<float>() + first, values, count);
  }
  store_lanes(view.template at<ScalarOf<V>>() + first, values, count);
}

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
