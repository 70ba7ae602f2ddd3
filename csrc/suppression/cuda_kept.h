// The boxes kept so far in CUDA, as the table of buckets for grid.h.
//
// A bucket is a linked list, onto which an atomic exchange pushes. The order within a list can
// differ between runs, but a search asks only whether any of its boxes drops a candidate.
#pragma once

#include <cstdint>

#include "boxes/metric.h"
#include "core/cuda/launch.h"
#include "suppression/grid.h"

namespace warpbox {

template <class Metric>
struct PreparedCandidate {
  Footprint<typename Metric::Real> footprint;
  BoxOf<Metric, typename Metric::Real> box;
  int64_t label;
};

// A UsedLevels in shared memory. The least are negated, so that atomicMax serves both.
struct SharedLevels {
  int negated_least[2];
  int greatest[2];
};

template <class Metric>
struct KeptLists {
  using Real = typename Metric::Real;
  static constexpr unsigned kEnd = ~0U;

  PreparedCandidate<Metric>* entries;  // [B, most]
  unsigned* links;  // [B, most, kMostCellsOfBox]: what follows each box in each list
  unsigned* heads;  // [B, buckets]
  int most;
  int log_buckets;

  // One image's part, which the whole block empties. A barrier must follow.
  __device__ __forceinline__ KeptLists start(int64_t image, int candidates,
                                             SharedLevels& levels) const {
    KeptLists own{entries + image * most, links + image * most * kMostCellsOfBox,
                  heads + (image << log_buckets), most, log_buckets};
    while (own.log_buckets > 0 && int64_t{1} << own.log_buckets > int64_t{8} * candidates) {
      --own.log_buckets;
    }
    const int thread = thread_in_block();
    for (int64_t bucket = thread; bucket < int64_t{1} << own.log_buckets; bucket += kBlockThreads) {
      own.heads[bucket] = kEnd;
    }
    if (thread < 2) {
      levels.negated_least[thread] = -UsedLevels::kNone;
      levels.greatest[thread] = -1;
    }
    return own;
  }

  // A barrier must come between this and `any`.
  __device__ __forceinline__ void add(int index, const PreparedCandidate<Metric>& entry,
                                      SharedLevels& levels) const {
    entries[index] = entry;
    if (!entry.footprint.takes_part()) return;
    WARPBOX_UNROLL
    for (int axis = 0; axis < 2; ++axis) {
      const int level = level_of(entry.footprint, axis).number;
      atomicMax(&levels.negated_least[axis], -level);
      atomicMax(&levels.greatest[axis], level);
    }
    unsigned link = static_cast<unsigned>(index) * kMostCellsOfBox;
    for_each_cell(entry.footprint, entry.label, [&](uint64_t hash) {
      links[link] = atomicExch(heads + bucket_of(hash, log_buckets), link);
      ++link;
    });
  }

  // Whether `drops(entry)` holds for one of the first `size` boxes. Most are never asked.
  template <class Drops>
  __device__ __forceinline__ bool any(const Reach<Real>& reach, const SharedLevels& levels,
                                      int size, const PreparedCandidate<Metric>& candidate,
                                      const Drops& drops) const {
    const UsedLevels used{{-levels.negated_least[0], -levels.negated_least[1]},
                          {levels.greatest[0], levels.greatest[1]}};
    const CellSearch<Real> search(reach, used, candidate.footprint, candidate.label);
    if (search.exceeds(size)) {
      for (int index = 0; index < size; ++index) {
        if (entries[index].footprint.takes_part() && drops(entries[index])) return true;
      }
      return false;
    }
    return search.any([&](uint64_t hash) {
      for (unsigned link = heads[bucket_of(hash, log_buckets)]; link != kEnd; link = links[link]) {
        if (drops(entries[link / kMostCellsOfBox])) return true;
      }
      return false;
    });
  }
};

}  // namespace warpbox
