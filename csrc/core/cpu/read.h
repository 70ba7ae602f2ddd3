// Reading views of any dtype and strides as vectors of float or double.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "core/cpu/convert.h"
#include "core/cpu/simd.h"
#include "core/tiles.h"
#include "core/view.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

template <class Real, class Stored>
WARPBOX_INLINE void widen_all(const Stored* from, int64_t stride, int64_t count, Real* to) {
  int64_t index = 0;
  if (stride == 1) {
    for (; index + kLanes<Real> <= count; index += kLanes<Real>) {
      store(to + index, load_widened<Real>(from + index));
    }
  }
  for (; index < count; ++index) to[index] = widen<Real>(from[index * stride]);
}

// Copies `count` elements, from `first` on.
template <class Real>
[[gnu::noinline]] void read(const View<1>& view, int64_t first, int64_t count, Real* to) {
  visit_dtype(view.dtype, [&]<class Stored>(Stored) {
    widen_all(view.at<Stored>(first), view.stride[0], count, to);
  });
}

// Copies `count` rows of kFields elements, from `first` on.
template <int kFields, class Real>
[[gnu::noinline]] void read_records(const View<2>& view, int64_t first, int64_t count, Real* to) {
  visit_dtype(view.dtype, [&]<class Stored>(Stored) {
    const Stored* from = view.at<Stored>(first);
    const int64_t row_stride = view.stride[0];
    const int64_t field_stride = view.stride[1];
    if (field_stride == 1 && row_stride == kFields) return widen_all(from, 1, count * kFields, to);
    for (int64_t row = 0; row < count; ++row, from += row_stride, to += kFields) {
      if (std::is_same_v<Stored, Real> && field_stride == 1) {
        std::memcpy(to, from, kFields * sizeof(Real));
      } else {
        WARPBOX_UNROLL
        for (int field = 0; field < kFields; ++field) {
          to[field] = widen<Real>(from[field * field_stride]);
        }
      }
    }
  });
}

// The vector of elements that begins at `first`.
template <class Real>
WARPBOX_INLINE Vector<Real> load(const View<1>& view, int64_t first) {
  const int count = tile_extent(view.size[0], first, kLanes<Real>);
  if (view.dtype == kRealDType<Real>) {
    return load_strided(view.at<Real>(first), view.stride[0], count);
  }
  Real widened[kLanes<Real>];
  read(view, first, count, widened);
  return load(widened, count);
}

// One vector for each column, of the rows that begin at `first`.
template <int kFields, class Real>
WARPBOX_INLINE Array<Vector<Real>, kFields> load_records(const View<2>& view, int64_t first) {
  const int count = tile_extent(view.size[0], first, kLanes<Real>);
  Real widened[kFields * kLanes<Real>];
  const Real* records = widened;
  if (view.dtype == kRealDType<Real> && view.stride[0] == kFields && view.stride[1] == 1) {
    records = view.at<Real>(first);
  } else {
    read_records<kFields>(view, first, count, widened);
  }
  return count == kLanes<Real> ? load_records<kFields>(records, kLanes<Real>)
                               : load_records<kFields>(records, count);
}

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
