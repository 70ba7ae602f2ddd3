// Reading rows of features on the CPU. A row is one point's channels, with a channel to each lane
// of a SIMD vector.
#pragma once

#include "core/cpu/matrix_copy.h"
#include "points/flex/cpu_tiles.h"
#include "points/flex/lists.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

// `view` ([B, points, C]) if its channels are adjacent in memory, or else a copy in Real in which
// they are.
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

// Gives a tile of a [B, points, C] array as kTileRows rows of whole vectors of Real.
template <class Real>
class TileReader {
 public:
  TileReader(Cpu cpu, const Tiling& tiling, const View<3>& view)
      : view_(view), copies_(cpu, tiling, kTileRows, view.size[2]) {}

  int64_t stride() const { return copies_.stride(); }

  // In place if it already has that form.
  const Real* read(const Tile& tile) const {
    const bool ready = view_.dtype == kRealDType<Real> && view_.size[2] == stride() &&
                       view_.stride[1] == stride() && view_.stride[2] == 1;
    return ready && tile.rows == kTileRows ? view_.at<Real>(tile.batch, tile.first) : copy(tile);
  }

  Real* copy(const Tile& tile) const {
    read_matrix(tile.of(view_), copies_[tile.thread], stride());
    return copies_[tile.thread];
  }

 private:
  View<3> view_;
  PerThread<Real> copies_;
};

// Like visit_floating, but compiles `visitor` only for the stored types that compute in Real.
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

  // Software prefetching. A list's rows lie far apart in memory, where the hardware cannot predict
  // them, so ask now for those of a target that comes a little later.
  WARPBOX_INLINE void prefetch_after(const SourceLists& lists, int64_t batch, int64_t target,
                                     int64_t channels = int64_t{kVectors} * kLanes<Real>) const {
    constexpr int kTargetsAhead = 2;
    constexpr int kPerCacheLine = 64 / sizeof(Stored);
    if (!beyond_cache_ || target + kTargetsAhead >= lists.graph.targets()) return;
    const Indices list = lists.of(batch, target + kTargetsAhead);
    for (int64_t k = 0; k < list.size; ++k) {
      const Stored* row = address(max<int64_t>(list[k], 0), 0);
      for (int64_t channel = 0; channel < channels; channel += kPerCacheLine) {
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
