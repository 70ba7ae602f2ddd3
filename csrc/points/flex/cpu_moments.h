// Gathering a tile's moments on the CPU.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/tiles.h"
#include "points/flex/cpu_rows.h"
#include "points/flex/formulas.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

// Computes a tile's moments into its thread's scratch memory. They are stored as [Dp + 1][vectors
// of channels][kTileRows][lanes], so that a product steps through rows or channels at strides known
// at compile time. A block is one [kTileRows][lanes] part.
template <class Real>
class MomentTiles {
 public:
  static constexpr int kBlockSize = kTileRows * kLanes<Real>;

  MomentTiles(Cpu cpu, const Moments& moments, const Tiling& tiling)
      : moments_(moments),
        lists_(source_lists(cpu, moments.graph)),
        vectors_(ceil_div(moments.channels(), kLanes<Real>)),
        tiles_(cpu, tiling, (moments.dims() + 1) * vectors_, kBlockSize) {
    moments_.features = with_adjacent_channels<Real>(cpu, moments.features);
    // With Dp = 0, any position will do: moment_of discards the sums that use it.
    if (moments.dims() == 0) moments_.positions = moments_.centres = {&kOrigin};
  }

  const SourceLists& lists() const { return lists_; }

  const Real* gather(const Tile& tile) const {
    visit_stored<Real>(moments_.features.dtype, [&]<class Stored>(Stored) {
      visit_real(moments_.positions.dtype, [&]<class Position>(Position) {
        for (int axis = 0; axis < max(moments_.dims(), 1); axis += kAxesPerPass) {
          if (vectors_ == 1) {
            gather_pass<Stored, Position, 1>(tile, axis);
          } else if (vectors_ == kMostVectors) {
            gather_pass<Stored, Position, kMostVectors>(tile, axis);
          } else {
            gather_pass<Stored, Position, 0>(tile, axis);
          }
        }
      });
    });
    return tiles_[tile.thread];
  }

 private:
  static constexpr float kOrigin = 0;

  static constexpr int kMostVectors = kVectorRegisters / 8;

  template <class Stored>
  struct Edge {
    const Stored* features;
    Array<Real, kAxesPerPass> offset;
  };

  // Where one pass's sums go.
  struct Destination {
    Array<Real*, kMomentsPerPass> blocks;  // each sum's first, or null to discard it
    bool reversed;

    // Sums in registers kVectors vectors of channels, of which the last has `last_lanes`. With
    // `add`, it adds them to what the row holds.
    template <int kVectors, class ForEachEdge>
    WARPBOX_INLINE void sum(int row, int64_t channel, int last_lanes, bool add,
                            const ForEachEdge& for_each_edge) const {
      MomentSums<Vector<Real>> sums[kVectors];
      for_each_edge([&](const auto& edge) WARPBOX_INLINE_LAMBDA {
        WARPBOX_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          sums[v].add(edge.offset,
                      load_widened<Real>(edge.features + channel + v * kLanes<Real>,
                                         v == kVectors - 1 ? last_lanes : kLanes<Real>));
        }
      });
      WARPBOX_UNROLL
      for (int index = 0; index < kMomentsPerPass; ++index) {
        if (blocks[index] == nullptr) continue;
        WARPBOX_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          Real* out = blocks[index] + channel * kTileRows + v * kBlockSize + row * kLanes<Real>;
          const Vector<Real> result = sums[v].result(index, reversed);
          store(out, add ? load(out) + result : result);
        }
      }
    }
  };

  // Computes the moments along one pass's axes, for kVectors vectors of channels, or with 0 for any
  // number.
  template <class Stored, class Position, int kVectors>
  [[gnu::noinline]] void gather_pass(const Tile tile, int first_axis) const {
    const SourceLists lists = lists_;
    const int64_t sources = lists.graph.sources();
    const int64_t channels = moments_.channels();
    const RowReader<Stored, std::max(kVectors, 1)> features(moments_.features, tile.batch, 0);
    auto offsets = Offsets<Position>(moments_, first_axis).of_batch(tile.batch);
    Destination to{{}, lists.graph.reversed};
    for (int index = 0; index < kMomentsPerPass; ++index) {
      const int moment = moment_of(index, first_axis, moments_.dims());
      if (moment >= 0) to.blocks[index] = tiles_[tile.thread] + moment * vectors_ * kBlockSize;
    }

    for (int row = 0; row < tile.rows; ++row) {
      const int64_t target = tile.first + row;
      features.prefetch_after(lists, tile.batch, target,
                              kVectors > 0 ? int64_t{kVectors} * kLanes<Real> : channels);
      offsets.set_target(target);
      const Indices list = lists.of(tile.batch, target);
      const auto decode = [&](int64_t begin, int64_t end, const auto& use) WARPBOX_INLINE_LAMBDA {
        for (int64_t k = begin; k < end; ++k) {
          if (const int64_t source = list[k]; in_range(source, sources))
            use(Edge<Stored>{features.address(source, 0),
                             offsets.template to_source<Real>(source)});
        }
      };
      if constexpr (kVectors > 0) {
        to.template sum<kVectors>(row, 0, features.lanes(kVectors - 1), /*add=*/false,
                                  [&](const auto& use)
                                      WARPBOX_INLINE_LAMBDA { decode(0, list.size, use); });
      } else {
        sum_in_groups<Stored>(to, row, channels, list.size, decode);
      }
    }
  }

  // The registers hold the sums of only a few channels at a time. So that a list is decoded only
  // once, its edges are first noted, up to kMostEdges at a time.
  template <class Stored, class Decode>
  WARPBOX_INLINE static void sum_in_groups(const Destination& to, int row, int64_t channels,
                                           int64_t size, const Decode& decode) {
    constexpr int kStep = kMostVectors * kLanes<Real>;
    constexpr int kMostEdges = 64;
    for (int64_t first = 0; first == 0 || first < size; first += kMostEdges) {
      Edge<Stored> edges[kMostEdges];
      int count = 0;
      decode(first, min(first + kMostEdges, size),
             [&](const Edge<Stored>& edge) WARPBOX_INLINE_LAMBDA { edges[count++] = edge; });
      const auto noted = [&](const auto& use) WARPBOX_INLINE_LAMBDA {
        for (int edge = 0; edge < count; ++edge) use(edges[edge]);
      };
      int64_t channel = 0;
      for (; channel + kStep <= channels; channel += kStep)
        to.template sum<kMostVectors>(row, channel, kLanes<Real>, first > 0, noted);
      for (; channel < channels; channel += kLanes<Real>)
        to.template sum<1>(row, channel, tile_extent(channels, channel, kLanes<Real>), first > 0,
                           noted);
    }
  }

  Moments moments_;
  SourceLists lists_;
  int64_t vectors_;
  PerThread<Real> tiles_;
};

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
