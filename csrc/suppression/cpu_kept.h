// The boxes kept so far on the CPU, as the table of buckets for grid.h.
//
// A bucket is a chain of blocks, and a block holds a vector's worth of footprints, which SIMD tests
// at once. The table begins as one bucket, which is a plain list, and grows as boxes come.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

#include "core/cpu/simd.h"
#include "core/tiles.h"
#include "suppression/grid.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

template <class Real, int kCount>
WARPBOX_INLINE Footprint<Real> footprint_at(const Footprint<Real[kCount]>& all, int index) {
  return {{all.low[0][index], all.low[1][index]},
          {all.high[0][index], all.high[1][index]},
          all.area[index]};
}

template <class Real>
class KeptBoxes {
  using V = Vector<Real>;
  using I = LaneIndices<Real>;
  static constexpr int kSlots = kLanes<Real>;
  // Up to here, testing every box is quicker than working out cells.
  static constexpr int kListBlocks = 12;
  static constexpr size_t kCacheBytes = 4 << 20;
  static constexpr int kMostPrefetchedCells = 16;

 public:
  struct Entry {
    Footprint<Real> footprint;
    int64_t label;
  };

  // Takes the memory for up to `most` boxes. Only as much is touched as is needed.
  KeptBoxes(Workspace& workspace, const Reach<Real>& reach, int most)
      : reach_(reach),
        most_log_buckets_(std::bit_width<unsigned>(most / kSlots * 2 + 1)),
        entries_(workspace.allocate<Entry>(most)),
        blocks_(workspace.allocate<Block>((int64_t{1} << most_log_buckets_) +
                                          ceil_div(int64_t{most} * kMostCellsOfBox, kSlots))) {}

  void clear() {
    size_ = 0;
    levels_ = {};
    start_table(0);
  }

  int size() const { return size_; }

  // Its index is the number of boxes before it.
  void add(const Entry& entry) {
    entries_[size_++] = entry;
    for (int axis = 0; axis < 2; ++axis) {
      const int level = level_of(entry.footprint, axis).number;
      levels_.least[axis] = min(levels_.least[axis], level);
      levels_.greatest[axis] = max(levels_.greatest[axis], level);
    }
    // A box is in 2.4 cells on average, so a bucket's first block is then about three-fifths full.
    const bool crowded = log_buckets_ == 0 ? size_ > kListBlocks * kSlots
                                           : size_ > (int64_t{kSlots} << log_buckets_) / 4;
    if (!crowded || log_buckets_ == most_log_buckets_) return enter(size_ - 1);
    start_table(min<int>(std::bit_width<unsigned>(size_ / kSlots) + 3, most_log_buckets_));
    for (int index = 0; index < size_; ++index) enter(index);
  }

  // For each of `count` candidates, a kept box that is likely to drop it, or -1. In a grid only one
  // block is looked at. No branch depends on the data, so the processor overlaps the candidates.
  template <int kMost>
  WARPBOX_INLINE void find_likeliest(const Footprint<Real[kMost]>& boxes, const int64_t* labels,
                                     int count, int* indices) const {
    int homes[kMost] = {};
    for (int box = 0; log_buckets_ > 0 && box < count; ++box) {
      homes[box] =
          bucket_of(CellSearch<Real>::home(footprint_at(boxes, box), labels[box]), log_buckets_);
    }
    const Reach<Real> reach = reach_;
    const int64_t blocks = log_buckets_ > 0 ? 1 : used_blocks_;
    for (int box = 0; box < count; ++box) {
      const Suspicion suspects(reach, {footprint_at(boxes, box), labels[box]});
      // An unused slot names some kept box too, which is a harmless suspect.
      I found = splat<I>(-1);
      for (int64_t block = homes[box]; block < homes[box] + blocks; ++block) {
        found = suspects.lanes_of(blocks_[block]) ? blocks_[block].indices : found;
      }
      indices[box] = static_cast<int>(found[std::countr_zero(lane_bits(found >= 0)) % kSlots]);
    }
    for (int box = 0; box < count; ++box) {
      indices[box] |= -static_cast<int>(entries_[max(indices[box], 0)].label != labels[box]);
    }
  }

  bool outgrows_cache() const { return (sizeof(Block) << log_buckets_) >= kCacheBytes; }

  // Asks for the buckets that `any` and `add` will use.
  WARPBOX_INLINE void prefetch(const Entry& candidate) const {
    const auto fetch = [&](uint64_t hash) WARPBOX_INLINE_LAMBDA {
      const auto* bytes = reinterpret_cast<const char*>(blocks_ + bucket_of(hash, log_buckets_));
      for (size_t line = 0; line < sizeof(Block); line += 64) __builtin_prefetch(bytes + line);
      return false;
    };
    const CellSearch<Real> search(reach_, levels_, candidate.footprint, candidate.label);
    if (!search.exceeds(kMostPrefetchedCells)) search.any(fetch);
    for_each_cell(candidate.footprint, candidate.label, fetch);
  }

  // Whether `drops(index)` holds for a kept box of the candidate's label. Most are never asked.
  template <class Drops>
  WARPBOX_INLINE bool any(const Entry& candidate, const Drops& drops) const {
    const Footprint<Real>& box = candidate.footprint;
    const Suspicion suspects(reach_, candidate);
    const auto in_block = [&](const Block& block) WARPBOX_INLINE_LAMBDA {
      for (unsigned left = suspects.in(block); left != 0; left &= left - 1) {
        const auto index = static_cast<int>(block.indices[std::countr_zero(left)]);
        if (entries_[index].label == candidate.label && drops(index)) return true;
      }
      return false;
    };
    const auto in_cell = [&](uint64_t hash) WARPBOX_INLINE_LAMBDA {
      for (int64_t block = bucket_of(hash, log_buckets_);; block = blocks_[block].next) {
        if (in_block(blocks_[block])) return true;
        if (blocks_[block].next == 0) return false;
      }
    };

    if (log_buckets_ > 0) {
      const uint64_t home = CellSearch<Real>::home(box, candidate.label);
      if (in_cell(home)) return true;
      const CellSearch<Real> search(reach_, levels_, box, candidate.label);
      if (!search.exceeds(size_)) {
        return search.any([&](uint64_t hash)
                              WARPBOX_INLINE_LAMBDA { return hash != home && in_cell(hash); });
      }
    }
    for (int64_t block = 0; block < used_blocks_; ++block) {
      if (in_block(blocks_[block])) return true;
    }
    return false;
  }

 private:
  struct Block {
    Footprint<V> footprints;
    I labels, indices;
    int count;
    int64_t next;  // or 0
  };

  WARPBOX_INLINE static auto short_label(int64_t label) {
    return static_cast<ScalarOf<I>>(label ^ label >> 32);
  }

  // A candidate in every lane.
  struct Suspicion {
    WARPBOX_INLINE Suspicion(const Reach<Real>& rules, const Entry& candidate)
        : reach(rules),
          lanes{{splat<V>(candidate.footprint.low[0]), splat<V>(candidate.footprint.low[1])},
                {splat<V>(candidate.footprint.high[0]), splat<V>(candidate.footprint.high[1])},
                splat<V>(candidate.footprint.area)},
          label(splat<I>(short_label(candidate.label))) {}

    WARPBOX_INLINE I lanes_of(const Block& block) const {
      return reach.may_drop(block.footprints, lanes) & (block.labels == label);
    }

    // A bit for each slot in use whose box may drop it.
    WARPBOX_INLINE unsigned in(const Block& block) const {
      return lane_bits(lanes_of(block)) & ((1U << block.count) - 1);
    }

    const Reach<Real>& reach;
    Footprint<V> lanes;
    I label;
  };

  void start_table(int log_buckets) {
    log_buckets_ = log_buckets;
    used_blocks_ = int64_t{1} << log_buckets;
    std::memset(blocks_, 0, used_blocks_ * sizeof(Block));
  }

  void enter(int index) {
    const Entry& entry = entries_[index];
    const auto append = [&](uint64_t hash) WARPBOX_INLINE_LAMBDA {
      Block& head = blocks_[bucket_of(hash, log_buckets_)];
      if (head.count == kSlots) {
        blocks_[used_blocks_] = head;
        head.count = 0;
        head.next = used_blocks_++;
      }
      const int slot = head.count++;
      WARPBOX_UNROLL
      for (int axis = 0; axis < 2; ++axis) {
        head.footprints.low[axis][slot] = entry.footprint.low[axis];
        head.footprints.high[axis][slot] = entry.footprint.high[axis];
      }
      head.footprints.area[slot] = entry.footprint.area;
      head.labels[slot] = short_label(entry.label);
      head.indices[slot] = index;
    };
    if (log_buckets_ == 0) return append(0);
    for_each_cell(entry.footprint, entry.label, append);
  }

  Reach<Real> reach_;
  int most_log_buckets_;
  Entry* entries_;
  Block* blocks_;  // the buckets' first blocks, and then the others
  int size_ = 0;
  int log_buckets_ = 0;
  int64_t used_blocks_ = 0;
  UsedLevels levels_;
};

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
