// The one form in which kernels see memory, whoever owns it.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/dtype.h"
#include "core/portability.h"

namespace warpbox {

// A strided array of kRank dimensions that a kernel may only read. Strides count elements and may
// be 0. A null `data` is an absent argument.
template <int kRank, class Data = const void>
struct View {
  // T, and const unless this is a MutableView.
  template <class T>
  using Element = std::conditional_t<std::is_const_v<Data>, const T, T>;

  Data* data = nullptr;
  DType dtype = DType::kFloat;
  int64_t size[kRank] = {};
  int64_t stride[kRank] = {};

  WARPBOX_INLINE explicit operator bool() const { return data != nullptr; }

  // Whatever may be written may also be read.
  template <class Other>
    requires std::is_same_v<Other, const void>
  WARPBOX_INLINE operator View<kRank, Other>() const {  // NOLINT(misc-explicit-constructor)
    View<kRank, Other> same{data, dtype};
    for (int dim = 0; dim < kRank; ++dim) {
      same.size[dim] = size[dim];
      same.stride[dim] = stride[dim];
    }
    return same;
  }

  // The address of an element. Indices that are left out are 0.
  template <class T, class... Index>
  WARPBOX_INLINE Element<T>* at(Index... index) const {
    static_assert(sizeof...(Index) <= kRank);
    auto* address = static_cast<Element<T>*>(data);
    [[maybe_unused]] int dim = 0;
    ((address += index * stride[dim++]), ...);
    return address;
  }

  // The array at `index` along the first dimension.
  WARPBOX_INLINE auto operator[](int64_t index) const {
    View<kRank - 1, Data> part{advanced(index * stride[0]), dtype};
    for (int dim = 1; dim < kRank; ++dim) {
      part.size[dim - 1] = size[dim];
      part.stride[dim - 1] = stride[dim];
    }
    return part;
  }

  // The `count` items from `first` on along one dimension.
  WARPBOX_INLINE View sliced(int dim, int64_t first, int64_t count) const {
    View part = *this;
    part.data = advanced(first * stride[dim]);
    part.size[dim] = count;
    return part;
  }

  // The same array as the only item of a new first dimension.
  WARPBOX_INLINE View<kRank + 1, Data> batched() const {
    View<kRank + 1, Data> whole{data, dtype, {1}, {0}};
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

 private:
  WARPBOX_INLINE Data* advanced(int64_t elements) const {
    return static_cast<Element<char>*>(data) + elements * element_size(dtype);
  }
};

// One that a kernel writes.
template <int kRank>
using MutableView = View<kRank, void>;

// A contiguous array, which is mutable unless `data` points to const.
template <class T, class... Size>
WARPBOX_INLINE auto dense_view(T* data, DType dtype, Size... sizes) {
  using Data = std::conditional_t<std::is_const_v<T>, const void, void>;
  View<sizeof...(Size), Data> view{data, dtype, {static_cast<int64_t>(sizes)...}};
  int64_t stride = 1;
  for (int dim = sizeof...(Size) - 1; dim >= 0; --dim) {
    view.stride[dim] = stride;
    stride *= view.size[dim];
  }
  return view;
}

}  // namespace warpbox
