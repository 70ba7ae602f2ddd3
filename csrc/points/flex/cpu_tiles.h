// How the CPU kernels go through targets: a tile at a time, with scratch for each thread.
#pragma once

#include <cstdint>
#include <cstring>

#include "core/cpu/matrix_copy.h"
#include "core/tiles.h"
#include "points/flex/lists.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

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
  // `row_cost` is roughly the multiplications for one row.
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

  // Each thread takes a fixed run of tiles, in order.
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

// A zeroed matrix for each thread, whose rows are whole vectors.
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

// A [B, points, C] array as one whose channels are adjacent, which may be a copy made of Real.
template <class Real>
View<3> with_adjacent_channels(Cpu cpu, const View<3>& view) {
  const auto [batches, points, channels] = view.size;
  if (view.stride[2] == 1 || channels == 1) return view;
  Real* data = cpu.workspace->allocate<Real>(batches * points * channels);
  const MutableView<3> copy = dense_view(data, kRealDType<Real>, batches, points, channels);
  Tiling(cpu, batches, points, 4 * channels).for_each([&](const Tile& tile) {
    read_matrix(tile.of(view), copy.at<Real>(tile.batch, tile.first), copy.size[2]);
  });
  return copy;
}

// Calls `body.operator()<kVectors>(first)` for groups of up to kMost vectors that cover `count`.
template <int kMost, class Body>
WARPBOX_INLINE void for_each_vector_group(int64_t count, const Body& body) {
  static_assert(kMost <= 4);
  for (int64_t first = 0, groups = ceil_div(count, kMost); groups > 0; --groups) {
    const int64_t size = ceil_div(count - first, groups);
    if (size == 1) body.template operator()<1>(first);
    if (size == 2) body.template operator()<2>(first);
    if (size == 3) body.template operator()<kMost >= 3 ? 3 : 1>(first);
    if (size == 4) body.template operator()<kMost>(first);
    first += size;
  }
}

// Calls `visitor` with a value of the features' type, given the Real that goes with it.
template <class Real, class Visitor>
void visit_stored(DType dtype, const Visitor& visitor) {
  visit_floating(dtype, [&]<class Stored>(Stored stored) {
    if constexpr (std::is_same_v<RealOf<Stored>, Real>) visitor(stored);
  });
}

// Reads kVectors vectors of channels from any row of one cloud, whose channels are adjacent.
template <class Stored, int kVectors, class Real = RealOf<Stored>>
class RowReader {
 public:
  WARPBOX_INLINE RowReader(const View<3>& view, int64_t batch, int64_t first_channel)
      : rows_(view.at<Stored>(batch) + first_channel),
        stride_(view.stride[1]),
        beyond_cache_(view.size[1] * view.size[2] * int64_t{sizeof(Stored)} > kCacheBytes),
        last_lanes_(tile_extent(view.size[2], first_channel + (kVectors - 1) * kLanes<Real>,
                                kLanes<Real>)) {}

  WARPBOX_INLINE const Stored* address(int64_t row, int vector) const {
    return rows_ + row * stride_ + vector * kLanes<Real>;
  }
  WARPBOX_INLINE int lanes(int vector) const {
    return vector == kVectors - 1 ? last_lanes_ : kLanes<Real>;
  }
  WARPBOX_INLINE Vector<Real> read(int64_t row, int vector) const {
    return load_widened<Real>(address(row, vector), lanes(vector));
  }

  // A list's rows lie far apart in memory, so ask for those of a target that comes a little later.
  WARPBOX_INLINE void prefetch_after(const SourceLists& lists, int64_t batch,
                                     int64_t target) const {
    constexpr int kTargetsAhead = 2;
    constexpr int kPerCacheLine = 64 / sizeof(Stored);
    if (!beyond_cache_ || target + kTargetsAhead >= lists.graph.targets()) return;
    const Indices list = lists.of(batch, target + kTargetsAhead);
    for (int64_t k = 0; k < list.size; ++k) {
      const Stored* row = address(max<int64_t>(list[k], 0), 0);
      WARPBOX_UNROLL
      for (int channel = 0; channel < kVectors * kLanes<Real>; channel += kPerCacheLine) {
        __builtin_prefetch(row + channel);
      }
    }
  }

 private:
  static constexpr int64_t kCacheBytes = int64_t{64} << 10;

  const Stored* rows_;
  int64_t stride_;
  bool beyond_cache_;
  int last_lanes_;
};

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
