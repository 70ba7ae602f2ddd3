// Arrays of int32 or int64 indices.
#pragma once

#include <cstdint>

#include "core/portability.h"
#include "core/view.h"

namespace warpbox {

struct Indices {
  const void* data;
  int64_t stride;
  int64_t size;
  bool wide;

  WARPBOX_INLINE int64_t operator[](int64_t place) const {
    return wide ? static_cast<const int64_t*>(data)[place * stride]
                : static_cast<const int32_t*>(data)[place * stride];
  }

  // A binary search for the first place whose index is not `before`, in an array where those all
  // come first.
  WARPBOX_CALLS_EITHER_SIDE
  template <class Before>
  WARPBOX_INLINE int64_t partition_point(const Before& before) const {
    int64_t low = 0;
    for (int64_t high = size; low < high;) {
      const int64_t middle = (low + high) / 2;
      if (before((*this)[middle])) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }
};

WARPBOX_INLINE Indices indices_of(const View<1>& view) {
  return {view.data, view.stride[0], view.size[0], view.dtype == DType::kInt64};
}

}  // namespace warpbox
