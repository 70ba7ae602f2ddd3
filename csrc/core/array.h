// A fixed number of values that the compiler keeps in registers.
#pragma once

#include "core/portability.h"

namespace warpbox {

template <class T, int kSize>
struct Array {
  T values[kSize];

  WARPBOX_INLINE T& operator[](int index) { return values[index]; }
  WARPBOX_INLINE const T& operator[](int index) const { return values[index]; }

  WARPBOX_INLINE Array& operator+=(const Array& other) {
    WARPBOX_UNROLL
    for (int index = 0; index < kSize; ++index) values[index] += other[index];
    return *this;
  }
};

}  // namespace warpbox
