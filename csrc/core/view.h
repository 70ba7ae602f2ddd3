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

}  // namespace warpbox
