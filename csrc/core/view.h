// The one form in which kernels see memory, whoever owns it.
#pragma once

#include <cstdint>

#include "core/dtype.h"
#include "core/portability.h"

namespace warpbox {

// A strided array. Strides count elements and may be 0. A null `data` is an absent argument.
template <int kRank>
struct View {
  void* data = nullptr;
  DType dtype = DType::kFloat;
  int64_t size[kRank] = {};
  int64_t stride[kRank] = {};

  WARPBOX_INLINE explicit operator bool() const { return data != nullptr; }

  // The address of an element. Indices that are left out are 0.
  template <class T, class... Index>
  WARPBOX_INLINE T* at(Index... index) const {
    static_assert(sizeof...(Index) <= kRank);
    T* address = static_cast<T*>(data);
    [[maybe_unused]] int dim = 0;
    ((address += index * stride[dim++]), ...);
    return address;
  }

  // The array at `index` along the first dimension.
  WARPBOX_INLINE auto operator[](int64_t index) const {
    View<kRank - 1> part{static_cast<char*>(data) + index * stride[0] * element_size(dtype), dtype};
    for (int dim = 1; dim < kRank; ++dim) {
      part.size[dim - 1] = size[dim];
      part.stride[dim - 1] = stride[dim];
    }
    return part;
  }

  // The `count` items from `first` on along one dimension.
  WARPBOX_INLINE View narrowed(int dim, int64_t first, int64_t count) const {
    View part = *this;
    part.data = static_cast<char*>(data) + first * stride[dim] * element_size(dtype);
    part.size[dim] = count;
    return part;
  }

  // The same array as the only item of a new first dimension.
  WARPBOX_INLINE View<kRank + 1> batched() const {
    View<kRank + 1> whole{data, dtype, {1}, {0}};
    for (int dim = 0; dim < kRank; ++dim) {
      whole.size[dim + 1] = size[dim];
      whole.stride[dim + 1] = stride[dim];
    }
    return whole;
  }

  // The same array with its last two dimensions exchanged.
  WARPBOX_INLINE View transposed() const {
    View result = *this;
    for (int dim = 1; dim <= 2; ++dim) {
      result.size[kRank - dim] = size[kRank - 3 + dim];
      result.stride[kRank - dim] = stride[kRank - 3 + dim];
    }
    return result;
  }
};

template <class... Size>
WARPBOX_INLINE View<sizeof...(Size)> dense_view(void* data, DType dtype, Size... sizes) {
  View<sizeof...(Size)> view{data, dtype, {static_cast<int64_t>(sizes)...}};
  int64_t stride = 1;
  for (int dim = sizeof...(Size) - 1; dim >= 0; --dim) {
    view.stride[dim] = stride;
    stride *= view.size[dim];
  }
  return view;
}

}  // namespace warpbox
