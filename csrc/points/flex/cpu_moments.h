// Gathering a tile's moments on the CPU.
#pragma once

#include <cstdint>

#include "core/tiles.h"
#include "points/flex/cpu_groups.h"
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
          for_each_vector_group<kVectorRegisters / 8>(vectors_, [&]<int kVectors>(int64_t vector) {
            gather_pass<Stored, Position, kVectors>(tile, axis, vector);
          });
        }
      });
    });
    return tiles_[tile.thread];
  }

 private:
  static constexpr float kOrigin = 0;

  // Walks each target's list once, and sums in registers the moments of kVectors vectors of
  // channels along one pass's axes.
  template <class Stored, class Position, int kVectors>
  [[gnu::noinline]] void gather_pass(const Tile tile, int first_axis, int64_t first_vector) const {
    const SourceLists lists = lists_;
    const int64_t sources = lists.graph.sources();
    const RowReader<Stored, kVectors> features(moments_.features, tile.batch,
                                               first_vector * kLanes<Real>);
    auto offsets = Offsets<Position>(moments_, first_axis).of_batch(tile.batch);
    Real* blocks[kMomentsPerPass];
    for (int index = 0; index < kMomentsPerPass; ++index) {
      const int moment = moment_of(index, first_axis, moments_.dims());
      blocks[index] = moment < 0
                          ? nullptr
                          : tiles_[tile.thread] + (moment * vectors_ + first_vector) * kBlockSize;
    }

    for (int row = 0; row < tile.rows; ++row) {
      const int64_t target = tile.first + row;
      features.prefetch_after(lists, tile.batch, target);
      offsets.set_target(target);
      MomentSums<Vector<Real>> sums[kVectors];
      const Indices list = lists.of(tile.batch, target);
      for (int64_t k = 0; k < list.size; ++k) {
        const int64_t source = list[k];
        if (!in_range(source, sources)) continue;
        const auto offset = offsets.template to_source<Real>(source);
        WARPBOX_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[v].add(offset, features.read(source, v));
      }
      WARPBOX_UNROLL
      for (int index = 0; index < kMomentsPerPass; ++index) {
        if (blocks[index] == nullptr) continue;
        Real* out = blocks[index] + row * kLanes<Real>;
        WARPBOX_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          store(out + v * kBlockSize, sums[v].result(index, lists.graph.reversed));
        }
      }
    }
  }

  Moments moments_;
  SourceLists lists_;
  int64_t vectors_;
  PerThread<Real> tiles_;
};

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
