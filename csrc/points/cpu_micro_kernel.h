// The innermost loop of a matrix product on the CPU. See Goto and van de Geijn, "Anatomy of
// High-Performance Matrix Multiplication" (ACM TOMS 2008).
#pragma once

#include <cstdint>

#include "core/cpu/simd.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

// Holds kRows × kVectors vectors of a product in registers, and builds them as a sum of outer
// products. Each value that is loaded is then used several times.
template <class Real, int kRows, int kVectors>
struct MicroKernel {
  Vector<Real> sums[kRows][kVectors] = {};

  // Adds the outer product of a column, whose elements are `stride` apart, and a row.
  WARPBOX_INLINE void add(const Real* column, int64_t stride, const Real* row) {
    Vector<Real> right[kVectors];
    WARPBOX_UNROLL
    for (int v = 0; v < kVectors; ++v) right[v] = load(row + v * kLanes<Real>);
    WARPBOX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const auto left = splat<Vector<Real>>(column[r * stride]);
      WARPBOX_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = multiply_add(left, right[v], sums[r][v]);
    }
  }

  template <bool kAdd>
  WARPBOX_INLINE void write(Real* out, int64_t stride) const {
    WARPBOX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      WARPBOX_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        Real* place = out + r * stride + v * kLanes<Real>;
        store(place, kAdd ? load(place) + sums[r][v] : sums[r][v]);
      }
    }
  }
};

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
