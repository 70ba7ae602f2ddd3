// Reading and writing global memory in the widest accesses that an address allows.
#pragma once

#include <cstdint>

#include "core/array.h"
#include "core/convert.h"
#include "core/cuda/runtime.h"
#include "core/tiles.h"
#include "core/view.h"

namespace warpbox {

// Adjacent elements, aligned so that the compiler moves up to 16 bytes with one instruction.
template <class T, int kSize>
struct Pack {
  static constexpr int kBytes = kSize * sizeof(T);
  static constexpr int kAlignment = lowest_set_bit(kBytes | 16);

  alignas(kAlignment) Array<T, kSize> elements;

  WARPBOX_INLINE static bool fits(const T* address) {
    return reinterpret_cast<uintptr_t>(address) % kAlignment == 0;
  }
};

// These three need an address that Pack<T, kSize> fits.
template <int kSize, class T>
__device__ __forceinline__ Array<T, kSize> load_pack(const T* from) {
  const Pack<T, kSize> pack = *reinterpret_cast<const Pack<T, kSize>*>(from);
  return pack.elements;
}
template <int kSize, class T>
__device__ __forceinline__ void store_pack(T* to, const Array<T, kSize>& elements) {
  const Pack<T, kSize> pack{elements};
  *reinterpret_cast<Pack<T, kSize>*>(to) = pack;
}

template <class Stored, class Real, int kWidth>
__device__ __forceinline__ void store_narrowed(Stored* to, const Array<Real, kWidth>& values) {
  Array<Stored, kWidth> stored;
  WARPBOX_UNROLL
  for (int c = 0; c < kWidth; ++c) stored[c] = narrow<Stored>(values[c]);
  store_pack(to, stored);
}

template <class Real>
__device__ __forceinline__ Real load(const View<1>& view, int64_t index) {
  return visit_dtype(view.dtype,
                     [&]<class Stored>(Stored) { return widen<Real>(*view.at<Stored>(index)); });
}

// The kFields elements along the last dimension at `index`.
template <int kFields, class Real, int kRank, class... Index>
__device__ __forceinline__ Array<Real, kFields> load_record(const View<kRank>& view,
                                                            Index... index) {
  return visit_dtype(view.dtype, [&]<class Stored>(Stored) {
    const Stored* from = view.template at<Stored>(index...);
    const int64_t stride = view.stride[kRank - 1];
    Array<Stored, kFields> stored;
    if (stride == 1 && Pack<Stored, kFields>::fits(from)) {
      stored = load_pack<kFields>(from);
    } else {
      WARPBOX_UNROLL
      for (int field = 0; field < kFields; ++field) stored[field] = from[field * stride];
    }
    Array<Real, kFields> record;
    WARPBOX_UNROLL
    for (int field = 0; field < kFields; ++field) record[field] = widen<Real>(stored[field]);
    return record;
  });
}

}  // namespace warpbox
