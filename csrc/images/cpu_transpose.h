// Transposing a square of SIMD vectors, with shuffles that are one instruction each.
#pragma once

#include "core/array.h"
#include "core/cpu/simd.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

// Zips transpose each square of 16 bytes, and a butterfly then exchanges the squares.
template <class Real>
WARPBOX_INLINE void transpose(Array<Vector<Real>, kLanes<Real>>& rows) {
  constexpr int kCount = kLanes<Real>;
  constexpr int kSquare = 16 / sizeof(Real);
  const auto lane = lane_numbers<Real>();
  const auto zip = (lane & -kSquare) + ((lane & (kSquare - 1)) >> 1) + (lane & 1) * kCount;
  WARPBOX_UNROLL
  for (int round = 1; round < kSquare; round *= 2) {
    const auto before = rows;
    WARPBOX_UNROLL
    for (int row = 0; row < kCount; ++row) {
      const int upper = (row & -kSquare) + row % kSquare / 2;
      rows[row] = permute(before[upper], before[upper + kSquare / 2], zip + row % 2 * kSquare / 2);
    }
  }
  WARPBOX_UNROLL
  for (int distance = kSquare; distance < kCount; distance *= 2) {
    const auto before = rows;
    const auto low = (lane & ~distance) + (lane & distance) * (kCount / distance);
    WARPBOX_UNROLL
    for (int row = 0; row < kCount; ++row) {
      rows[row] = permute(before[row & ~distance], before[row | distance], low + (row & distance));
    }
  }
}

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
