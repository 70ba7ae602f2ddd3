// A batch of arrays under one index, however its tensor is broadcast or strided.
#pragma once

#include <cstdint>

#include "core/portability.h"
#include "core/view.h"

namespace warpbox {

constexpr int kMostBatchDims = 8;

// Like a View, but the first index spans several dimensions that no one stride describes.
template <int kRank>
struct Batch {
  // size[0] counts the items. stride[0] is 1, so index it with `offset(item)`.
  View<kRank> items;
  int dims = 1;
  // The innermost dimension comes first.
  int64_t size[kMostBatchDims] = {1};
  int64_t stride[kMostBatchDims] = {};

  WARPBOX_INLINE explicit operator bool() const { return static_cast<bool>(items); }
  WARPBOX_INLINE int64_t count() const { return items.size[0]; }

  WARPBOX_INLINE int64_t offset(int64_t index) const {
    int64_t total = 0;
    int dim = 0;
    WARPBOX_DO_NOT_UNROLL
    for (; dim + 1 < dims; ++dim) {
      total += index % size[dim] * stride[dim];
      index /= size[dim];
    }
    return total + index * stride[dim];
  }

  WARPBOX_INLINE auto operator[](int64_t index) const { return items[offset(index)]; }

  // The items from `first` on, as far as one stride describes them, and at most `most`.
  WARPBOX_INLINE View<kRank> evenly_spaced(int64_t first, int64_t most) const {
    const int64_t left = dims == 1 ? most : size[0] - first % size[0];
    View<kRank> part = items.sliced(0, offset(first), left < most ? left : most);
    part.stride[0] = stride[0];
    return part;
  }

  // The same batch with each item's last two dimensions exchanged.
  WARPBOX_INLINE Batch transposed() const {
    Batch result = *this;
    result.items = items.transposed();
    return result;
  }
};

}  // namespace warpbox
