// Matrix products (GEMM) with a tile of moments, while it is still in the cache.
//
// The weights are packed into panels, and a register-blocked micro-kernel does the arithmetic.
#pragma once

#include <cstdint>

#include "core/tiles.h"
#include "points/cpu_micro_kernel.h"
#include "points/flex/cpu_groups.h"
#include "points/flex/cpu_moments.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

constexpr int kMostProductVectors = kVectorRegisters == 32 ? 4 : 2;

// A [moments · C, D] matrix, packed into panels. A panel is a few vectors of columns, stored row
// after row, so that the micro-kernel reads it from start to end.
template <class Real>
class PanelWeights {
 public:
  // `matrix_of(moment)` is a [C, D] view.
  template <class MatrixOf>
  PanelWeights(Cpu cpu, int moments, const MatrixOf& matrix_of)
      : moments_(moments),
        channels_(matrix_of(0).size[0]),
        vectors_(ceil_div(matrix_of(0).size[1], kLanes<Real>)),
        data_(cpu.workspace->allocate<Real>(panel_start(vectors_))) {
    std::memset(data_, 0, panel_start(vectors_) * sizeof(Real));
    for_each_vector_group<kMostProductVectors>(vectors_, [&]<int kVectors>(int64_t vector) {
      constexpr int kWidth = kVectors * kLanes<Real>;
      const int64_t column = vector * kLanes<Real>;
      for (int moment = 0; moment < moments_; ++moment) {
        const View<2> matrix = matrix_of(moment);
        read_matrix(matrix.sliced(1, column, tile_extent(matrix.size[1], column, kWidth)),
                    data_ + panel_start(vector) + moment * channels_ * kWidth, kWidth);
      }
    });
  }

  // out = tile · this. It may write all kTileRows rows.
  void multiply(const Real* tile, int rows, Real* out, int64_t stride) const {
    for_each_vector_group<kMostProductVectors>(vectors_, [&]<int kVectors>(int64_t vector) {
      multiply_panel<kVectors>(tile, rows, data_ + panel_start(vector), out + vector * kLanes<Real>,
                               stride);
    });
  }

 private:
  int64_t panel_start(int64_t vector) const { return vector * kLanes<Real> * moments_ * channels_; }

  template <int kVectors>
  [[gnu::noinline]] void multiply_panel(const Real* tile, int rows, const Real* panel, Real* out,
                                        int64_t stride) const {
    // The sums take three quarters of the registers, which leaves the rest for the factors.
    constexpr int kMostRows = kVectorRegisters * 3 / 4 / kVectors;
    constexpr int kRows = kMostRows < 12 ? kMostRows : 12;
    static_assert(kTileRows % kRows == 0);
    for (int row = 0; row < rows; row += kRows) {
      MicroKernel<Real, kRows, kVectors> product;
      const Real* block = tile + row * kLanes<Real>;
      const Real* weights = panel;
      for (int moment = 0; moment < moments_; ++moment) {
        for (int64_t channel = 0; channel < channels_; channel += kLanes<Real>) {
          const int lanes = tile_extent(channels_, channel, kLanes<Real>);
          for (int lane = 0; lane < lanes; ++lane, weights += kVectors * kLanes<Real>) {
            product.add(block + lane, kLanes<Real>, weights);
          }
          block += MomentTiles<Real>::kBlockSize;
        }
      }
      product.template write<false>(out + row * stride, stride);
    }
  }

  int moments_;
  int64_t channels_;
  int64_t vectors_;
  Real* data_;
};

// Takes the place of PanelWeights when there are too few columns to fill a vector. The lanes hold
// channels instead, and each result is a dot product.
template <class Real>
class DotWeights {
 public:
  // Whether this needs fewer vector operations for a row than PanelWeights. Summing the lanes of a
  // vector takes about eight.
  static bool pays(int moments, int64_t channels, int64_t columns) {
    return columns * (moments * ceil_div(channels, kLanes<Real>) + 8) < moments * channels;
  }

  template <class MatrixOf>
  DotWeights(Cpu cpu, int moments, const MatrixOf& matrix_of)
      : moments_(moments),
        channels_(matrix_of(0).size[0]),
        columns_(matrix_of(0).size[1]),
        length_(moments * round_up(channels_, kLanes<Real>)),
        data_(cpu.workspace->allocate<Real>(columns_ * length_)) {
    std::memset(data_, 0, columns_ * length_ * sizeof(Real));
    for (int moment = 0; moment < moments; ++moment) {
      read_matrix(matrix_of(moment).transposed(), data_ + moment * (length_ / moments), length_);
    }
  }

  void multiply(const Real* tile, int rows, Real* out, int64_t stride) const {
    for_each_vector_group<4>(columns_, [&]<int kColumns>(int64_t column) {
      multiply_columns<kColumns>(tile, rows, data_ + column * length_, out + column, stride);
    });
  }

 private:
  template <int kColumns>
  [[gnu::noinline]] void multiply_columns(const Real* tile, int rows, const Real* columns,
                                          Real* out, int64_t stride) const {
    constexpr int kRows = kVectorRegisters / 8;
    for (int row = 0; row < rows; row += kRows) {
      Vector<Real> sums[kRows][kColumns] = {};
      const Real* block = tile + row * kLanes<Real>;
      const Real* weights = columns;
      for (int moment = 0; moment < moments_; ++moment) {
        for (int64_t channel = 0; channel < channels_; channel += kLanes<Real>) {
          WARPBOX_UNROLL
          for (int r = 0; r < kRows; ++r) {
            // An infinite offset leaves NaN in the lanes past the last channel.
            const auto left = keep_first(load(block + r * kLanes<Real>), channels_ - channel);
            WARPBOX_UNROLL
            for (int c = 0; c < kColumns; ++c)
              sums[r][c] = multiply_add(left, load(weights + c * length_), sums[r][c]);
          }
          block += MomentTiles<Real>::kBlockSize;
          weights += kLanes<Real>;
        }
      }
      WARPBOX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        WARPBOX_UNROLL
        for (int c = 0; c < kColumns; ++c) out[(row + r) * stride + c] = sum_lanes(sums[r][c]);
      }
    }
  }

  int moments_;
  int64_t channels_;
  int64_t columns_;
  int64_t length_;  // of a column, which is stored in one piece
  Real* data_;
};

// sums += tileᵀ · other, for kVectors vectors of columns: a tile's share of the weight gradient.
// `sums` has a row for each moment and channel, with the channels padded to whole vectors, and the
// same stride as `other`.
template <class Real, int kVectors>
[[gnu::noinline]] void add_transposed_product(const Moments& moments, const Real* tile, int rows,
                                              const Real* other, Real* sums, int64_t stride) {
  constexpr int kMostRows = 8 * kVectors < kVectorRegisters ? 8 : 4;
  constexpr int kRows = kMostRows < kLanes<Real> ? kMostRows : kLanes<Real>;
  for (int moment = 0; moment <= moments.dims(); ++moment) {
    for (int64_t channel = 0; channel < moments.channels(); channel += kLanes<Real>) {
      const int lanes = tile_extent(moments.channels(), channel, kLanes<Real>);
      for (int lane = 0; lane < lanes; lane += kRows) {
        MicroKernel<Real, kRows, kVectors> product;
        for (int row = 0; row < rows; ++row) {
          product.add(tile + row * kLanes<Real> + lane, 1, other + row * stride);
        }
        product.template write<true>(sums + lane * stride, stride);
      }
      tile += MomentTiles<Real>::kBlockSize;
      sums += kLanes<Real> * stride;
    }
  }
}

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
