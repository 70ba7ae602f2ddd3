// Finds the kept boxes that may drop a candidate, by hierarchical spatial hashing (Mirtich,
// "Efficient Algorithms for Two-Phase Collision Detection", 1997). Each back end has its own table
// of buckets.
//
// Along each axis, a footprint belongs to the level whose cells are up to 4 times its side. So it
// touches at most 2 × 2 cells, whatever its size and shape, and is entered in each. The hash
// includes the label. Cells that share a bucket cost time, but cannot change the result.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "suppression/footprint.h"

namespace warpbox {

constexpr int kMostCellsOfBox = 4;

// The cells of one level along one axis. Their size is a power of 4.
template <class Real>
struct Level {
  using Bits = std::conditional_t<sizeof(Real) == 8, uint64_t, uint32_t>;
  static constexpr int kFractionBits = std::numeric_limits<Real>::digits - 1;
  static constexpr int kBias = std::numeric_limits<Real>::max_exponent - 1;

  // Half the side's binary exponent.
  WARPBOX_INLINE static int of(Real side) {
    return static_cast<int>(__builtin_bit_cast(Bits, side) >> (kFractionBits + 1));
  }

  WARPBOX_INLINE Real cells_per_unit() const {
    return __builtin_bit_cast(Real, static_cast<Bits>(2 * (kBias - number - 1)) << kFractionBits);
  }

  WARPBOX_INLINE int64_t cell(Real coordinate) const {
    return static_cast<int64_t>(clamp<Real>(coordinate * cells_per_unit(), -0x1p60, 0x1p60));
  }

  // One axis's term of a hash, whose high bits choose the bucket (multiplicative hashing).
  WARPBOX_INLINE uint64_t hash(int64_t its_cell, int axis) const {
    return (static_cast<uint64_t>(its_cell) + (static_cast<uint64_t>(number) << 20)) *
           (axis == 0 ? 0xC13FA9A902A6328FU : 0x91E10DA5C79E7B1DU);
  }

  int number;
};

WARPBOX_INLINE uint64_t hash_of_label(int64_t label) {
  return static_cast<uint64_t>(label ^ label >> 32) * 0xD1B54A32D192ED03U;
}

// One of 2^log_buckets, where that exponent is below 32.
WARPBOX_INLINE int bucket_of(uint64_t hash, int log_buckets) {
  return static_cast<int>(hash >> 32 >> (32 - log_buckets));
}

template <class Real>
WARPBOX_INLINE Level<Real> level_of(const Footprint<Real>& box, int axis) {
  return {Level<Real>::of(box.high[axis] - box.low[axis])};
}

// The range of levels that kept boxes have along each axis.
struct UsedLevels {
  static constexpr int kNone = 1 << 20;
  int least[2] = {kNone, kNone};
  int greatest[2] = {-1, -1};
};

// Calls `enter(hash)` for each cell that a kept box touches.
template <class Real, class Enter>
WARPBOX_INLINE void for_each_cell(const Footprint<Real>& box, int64_t label, const Enter& enter) {
  const Level<Real> across = level_of(box, 0);
  const Level<Real> down = level_of(box, 1);
  for (int64_t y = down.cell(box.low[1]); y <= down.cell(box.high[1]); ++y) {
    for (int64_t x = across.cell(box.low[0]); x <= across.cell(box.high[0]); ++x) {
      enter(hash_of_label(label) + across.hash(x, 0) + down.hash(y, 1));
    }
  }
}

// The cells in which to look for the boxes that may drop one candidate.
template <class Real>
class CellSearch {
 public:
  WARPBOX_INLINE CellSearch(const Reach<Real>& reach, const UsedLevels& used,
                            const Footprint<Real>& box, int64_t label)
      : label_hash_(hash_of_label(label)) {
    WARPBOX_UNROLL
    for (int axis = 0; axis < 2; ++axis) {
      const Pair<Real> sides = reach.sides_near(box.high[axis] - box.low[axis]);
      first_[axis] = max(used.least[axis], Level<Real>::of(sides.first));
      // The level of a footprint that reaches everywhere says nothing of its box's size.
      const bool any_size = used.greatest[axis] == Level<Real>::of(kEverywhere<Real>);
      last_[axis] =
          min(used.greatest[axis], Level<Real>::of(any_size ? kEverywhere<Real> : sides.second));
      core_[axis] = reach.core(box, axis);
    }
  }

  // The cell at the candidate's centre on its own level. It is the likeliest, so look there first.
  WARPBOX_INLINE static uint64_t home(const Footprint<Real>& box, int64_t label) {
    uint64_t hash = hash_of_label(label);
    WARPBOX_UNROLL
    for (int axis = 0; axis < 2; ++axis) {
      const Level<Real> level = level_of(box, axis);
      hash += level.hash(level.cell((box.low[axis] + box.high[axis]) / 2), axis);
    }
    return hash;
  }

  // Whether there may be more cells than `most`. It is then quicker to try every kept box.
  WARPBOX_INLINE bool exceeds(int most) const {
    if (first_[0] > last_[0] || first_[1] > last_[1]) return false;
    Real cells = 1;
    WARPBOX_UNROLL
    for (int axis = 0; axis < 2; ++axis) {
      const Real finest = Level<Real>{first_[axis]}.cells_per_unit();
      cells *= static_cast<Real>(last_[axis] - first_[axis] + 1) +
               (core_[axis].second - core_[axis].first) * finest;
    }
    return cells > static_cast<Real>(most);
  }

  // Whether `found(hash)` holds for any of the cells.
  template <class Found>
  WARPBOX_INLINE bool any(const Found& found) const {
    if (first_[0] > last_[0]) return false;
    for (Level<Real> down{first_[1]}; down.number <= last_[1]; ++down.number) {
      for (int64_t y = down.cell(core_[1].first); y <= down.cell(core_[1].second); ++y) {
        const uint64_t row_hash = label_hash_ + down.hash(y, 1);
        for (Level<Real> across{first_[0]}; across.number <= last_[0]; ++across.number) {
          for (int64_t x = across.cell(core_[0].first); x <= across.cell(core_[0].second); ++x) {
            if (found(row_hash + across.hash(x, 0))) return true;
          }
        }
      }
    }
    return false;
  }

 private:
  uint64_t label_hash_;
  int first_[2], last_[2];  // levels
  Pair<Real> core_[2];
};

}  // namespace warpbox
