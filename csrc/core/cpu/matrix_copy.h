// Copying between a floating-point matrix with any strides and dense rows of float or double.
#pragma once

#include <cstdint>

#include "core/cpu/convert.h"
#include "core/tiles.h"
#include "core/view.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

// Both have adjacent columns, and `to` is the transpose of `from`.
template <class Real, class From, class To>
void transpose_matrix(const View<2>& from, const MutableView<2>& to) {
  constexpr int kSide = kLanes<Real>;
  for (int64_t column = 0; column < from.size[1]; column += kSide) {
    const int width = tile_extent(from.size[1], column, kSide);
    for (int64_t row = 0; row < from.size[0]; row += kSide) {
      const int height = tile_extent(from.size[0], row, kSide);
      const From* source = from.at<From>(row) + column;
      To* target = to.at<To>(column) + row;
      const int64_t source_stride = from.stride[0];
      const int64_t target_stride = to.stride[0];
      Array<Vector<Real>, kSide> block;
      WARPBOX_UNROLL
      for (int line = 0; line < kSide; ++line) {
        block[line] = line < height ? load_widened<Real>(source + line * source_stride, width)
                                    : Vector<Real>{};
      }
      block = deinterleave(block);
      WARPBOX_UNROLL
      for (int line = 0; line < kSide; ++line) {
        if (line < width) store_narrowed(target + line * target_stride, block[line], height);
      }
    }
  }
}

template <class Real, class From, class To>
void copy_matrix(const View<2> from, const MutableView<2> to) {
  const auto [rows, columns] = from.size;
  if (from.stride[1] == 1 && to.stride[1] == 1) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; column += kLanes<Real>) {
        store_narrowed(to.at<To>(row) + column,
                       load_widened<Real>(from.at<From>(row) + column, columns - column),
                       columns - column);
      }
    }
  } else if (from.stride[0] == 1 && to.stride[1] == 1) {
    transpose_matrix<Real, From, To>(from.transposed(), to);
  } else if (from.stride[1] == 1 && to.stride[0] == 1) {
    transpose_matrix<Real, From, To>(from, to.transposed());
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        *to.at<To>(row, column) = narrow<To>(widen<Real>(*from.at<From>(row, column)));
      }
    }
  }
}

template <class Real>
void read_matrix(const View<2>& from, Real* to, int64_t row_stride) {
  const MutableView<2> rows{to, kRealDType<Real>, {from.size[0], from.size[1]}, {row_stride, 1}};
  visit_floating(from.dtype, [&]<class From>(From) { copy_matrix<Real, From, Real>(from, rows); });
}

template <class Real>
void write_matrix(const Real* from, int64_t row_stride, const MutableView<2>& to) {
  const View<2> rows{from, kRealDType<Real>, {to.size[0], to.size[1]}, {row_stride, 1}};
  visit_floating(to.dtype, [&]<class To>(To) { copy_matrix<Real, Real, To>(rows, to); });
}

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
