// Sharing targets among CPU threads. A tile is up to kTileRows consecutive targets of one cloud,
// one to a row: few enough that its scratch memory stays in the cache (cache blocking).
#pragma once

#include <cstdint>
#include <cstring>

#include "core/cpu/simd.h"
#include "core/tiles.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

// A multiple of every micro-kernel's number of rows.
constexpr int kTileRows = 48;

struct Tile {
  int thread;
  int64_t batch;
  int64_t first;
  int rows;

  // This tile's rows of a [B, targets, C] array.
  template <class Data>
  WARPBOX_INLINE View<2, Data> of(const View<3, Data>& view) const {
    return view[batch].sliced(0, first, rows);
  }
};

class Tiling {
 public:
  // `row_cost`, roughly the multiplications for one row, decides how many threads are worthwhile.
  Tiling(Cpu cpu, int64_t batches, int64_t rows, int64_t row_cost)
      : cpu_(cpu),
        rows_(rows),
        tiles_per_batch_(ceil_div(rows, kTileRows)),
        tiles_(batches * tiles_per_batch_) {
    constexpr int64_t kCostPerThread = 200'000;
    const int64_t worthwhile = batches * rows / max<int64_t>(kCostPerThread / row_cost, 1);
    threads_ =
        static_cast<int>(max<int64_t>(1, min(min<int64_t>(cpu.threads(), tiles_), worthwhile)));
  }

  int threads() const { return threads_; }

  // Each thread takes a fixed range of tiles in order, so that its sums are reproducible.
  template <class Body>
  void for_each(const Body& body) const {
    cpu_.parallel_for(threads_, 1, [&](int64_t begin, int64_t end) {
      for (int64_t thread = begin; thread < end; ++thread) {
        const int64_t last = tiles_ * (thread + 1) / threads_;
        for (int64_t tile = tiles_ * thread / threads_; tile < last; ++tile) {
          const int64_t first = tile % tiles_per_batch_ * kTileRows;
          body(Tile{static_cast<int>(thread), tile / tiles_per_batch_, first,
                    tile_extent(rows_, first, kTileRows)});
        }
      }
    });
  }

 private:
  Cpu cpu_;
  int64_t rows_;
  int64_t tiles_per_batch_;
  int64_t tiles_;
  int threads_;
};

// Scratch memory: a zeroed matrix for each thread, with rows padded to whole vectors.
template <class T, class Real = T>
class PerThread {
 public:
  PerThread(Cpu cpu, const Tiling& tiling, int64_t rows, int64_t columns)
      : stride_(round_up(columns, kLanes<Real>)),
        size_(round_up(rows * stride_, 64)),
        data_(cpu.workspace->allocate<T>(tiling.threads() * size_)) {
    std::memset(data_, 0, tiling.threads() * size_ * sizeof(T));
  }

  WARPBOX_INLINE T* operator[](int thread) const { return data_ + thread * size_; }
  WARPBOX_INLINE int64_t stride() const { return stride_; }

 private:
  int64_t stride_;
  int64_t size_;
  T* data_;
};

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
