// The k-d tree of a few thousand points, built by one block in shared memory. At each level, a
// bitonic sort puts every node's points in order along its widest axis. See Batcher, "Sorting
// Networks and Their Applications" (AFIPS 1968).
#pragma once

#include <cstdint>

#include "core/cuda/launch.h"
#include "points/knn/tree.h"

namespace warpbox {

constexpr int kLogSubtree = 11;
constexpr int kSubtreeSlots = 1 << kLogSubtree;
constexpr int kSlotsPerThread = kSubtreeSlots / kBlockThreads;

template <class Real>
struct SubtreeMemory {
  // From its highest bits to its lowest, a key holds a group, a coordinate and the item.
  uint64_t keys[kSubtreeSlots];
  Real low[kBlockThreads];
  Real high[kBlockThreads];
};

// The block's points are its items, and each slot holds one. All kBlockThreads threads make each
// call. `PlaceOf` gives an item's place in the tree, and places rise with items.
template <class Real, class PlaceOf>
class Subtree {
 public:
  // No item leaves the slots of its group. `group_of(item)` is the first of them.
  template <class GroupOf>
  __device__ __forceinline__ Subtree(const Tree<Real>& tree, int items, PlaceOf place_of,
                                     const GroupOf& group_of)
      : tree_(tree),
        items_(items),
        place_of_(place_of),
        memory_(*dynamic_shared<SubtreeMemory<Real>>()) {
    for (int item = thread_in_block(); item < kSubtreeSlots; item += kBlockThreads) {
      const uint64_t group = item < items ? group_of(item) : item;
      memory_.keys[item] = group << kGroupShift | item;
    }
    __syncthreads();
  }

  __device__ __forceinline__ int32_t place_in(int slot) const {
    return place_of_(static_cast<int>(memory_.keys[slot] % kSubtreeSlots));
  }

  // Sorts each node of `size` slots. It returns the axis of the node that holds this thread's
  // slots, which begin at kSlotsPerThread times its index.
  __device__ __forceinline__ SortAxis<Real> sort_nodes(int size) const {
    const int first = thread_in_block() * kSlotsPerThread;
    const int end = min(first + kSlotsPerThread, items_);
    const SortAxis<Real> axis = widest_axis(first, end, size / kSlotsPerThread);
    for (int slot = first; slot < end; ++slot) {
      const uint64_t coordinate = axis.key(tree_.at(place_in(slot)));
      memory_.keys[slot] = (memory_.keys[slot] & ~kCoordinateBits) | coordinate << kLogSubtree;
    }
    __syncthreads();
    for (int merged = 2; merged <= size; merged *= 2) {
      // Comparing the two sorted halves from opposite ends lets every comparison point one way.
      exchange(merged / 2, merged - 1);
      for (int distance = merged / 4; distance > 0; distance /= 2) exchange(distance, distance);
    }
    return axis;
  }

 private:
  static constexpr int kGroupShift = kLogSubtree + 32;
  static constexpr uint64_t kCoordinateBits = uint64_t{UINT32_MAX} << kLogSubtree;

  // A tree reduction over each node's `threads` threads, for one axis after another.
  __device__ __forceinline__ SortAxis<Real> widest_axis(int first, int end, int threads) const {
    const int thread = thread_in_block();
    const int leader = thread & -threads;
    SortAxis<Real> widest{0, 0};
    Real greatest_width = -1;
    for (int axis = 0; axis < tree_.dims; ++axis) {
      Real low = kInfinity<Real>;
      Real high = -kInfinity<Real>;
      for (int slot = first; slot < end; ++slot) {
        const Real coordinate = tree_.at(place_in(slot))[axis];
        low = coordinate < low ? coordinate : low;
        high = coordinate > high ? coordinate : high;
      }
      memory_.low[thread] = low;
      memory_.high[thread] = high;
      __syncthreads();
      for (int distance = threads / 2; distance > 0; distance /= 2) {
        if (thread - leader < distance) {
          memory_.low[thread] = low = min(low, memory_.low[thread + distance]);
          memory_.high[thread] = high = max(high, memory_.high[thread + distance]);
        }
        __syncthreads();
      }
      if (const Real width = memory_.high[leader] - memory_.low[leader]; width > greatest_width) {
        greatest_width = width;
        widest = {axis, memory_.low[leader]};
      }
      __syncthreads();
    }
    return widest;
  }

  // Puts pairs of keys in order. The first slot of a pair has `bit` clear, and the second differs
  // from it in the bits of `flipped`. Slots past the last item are in order already.
  __device__ __forceinline__ void exchange(int bit, int flipped) const {
    WARPBOX_UNROLL
    for (int turn = 0; turn < kSlotsPerThread / 2; ++turn) {
      const int pair = turn * kBlockThreads + thread_in_block();
      const int slot = pair + (pair & -bit);
      if ((slot ^ flipped) >= items_) continue;
      const uint64_t first = memory_.keys[slot];
      const uint64_t second = memory_.keys[slot ^ flipped];
      if (first < second) continue;
      memory_.keys[slot] = second;
      memory_.keys[slot ^ flipped] = first;
    }
    __syncthreads();
  }

  Tree<Real> tree_;
  int items_;
  PlaceOf place_of_;
  SubtreeMemory<Real>& memory_;
};

}  // namespace warpbox
