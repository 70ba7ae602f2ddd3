// Keeping the nearest points that a query has met so far.
#pragma once

#include "points/knn/tree.h"

namespace warpbox {

// A point and its distance from a query, or one of each in every lane. Ties go to the lower number.
template <class V, class I>
struct Neighbor {
  V squared_distance;
  I point;

  WARPBOX_INLINE auto before(const Neighbor& other) const {
    return (squared_distance < other.squared_distance) |
           ((squared_distance == other.squared_distance) & (point < other.point));
  }
};

// One query's nearest, as a binary max-heap with the worst on top. See Williams, "Algorithm 232:
// Heapsort" (CACM 1964). Its slots are `stride` apart, so that threads can interleave theirs.
template <class Real>
class NeighborHeap {
 public:
  using Item = Neighbor<Real, int32_t>;

  WARPBOX_INLINE NeighborHeap(Item* slots, int64_t stride, int32_t size)
      : slots_(slots), stride_(stride), size_(size) {
    for (int32_t slot = 0; slot < size; ++slot) (*this)[slot] = worst_;
  }

  WARPBOX_INLINE const Item& worst() const { return worst_; }

  WARPBOX_INLINE void insert(const Item& item) {
    if (!item.before(worst_)) return;
    sink(item, size_);
    worst_ = (*this)[0];
  }

  // Heapsort. Afterwards the slots go from the nearest to the farthest.
  WARPBOX_INLINE void sort() {
    for (int32_t last = size_ - 1; last > 0; --last) {
      const Item moved = (*this)[last];
      (*this)[last] = (*this)[0];
      sink(moved, last);
    }
  }

  WARPBOX_INLINE Item& operator[](int64_t slot) const { return slots_[slot * stride_]; }

 private:
  // Drops the top of the heap in the first `size` slots, and sifts `item` down from there.
  WARPBOX_INLINE void sink(const Item& item, int32_t size) {
    int64_t slot = 0;
    for (int64_t child = 1; child < size; slot = child, child = 2 * child + 1) {
      if (child + 1 < size && (*this)[child].before((*this)[child + 1])) ++child;
      if (!item.before((*this)[child])) break;
      (*this)[slot] = (*this)[child];
    }
    (*this)[slot] = item;
  }

  Item* slots_;
  int64_t stride_;
  int32_t size_;
  Item worst_{kInfinity<Real>, kNoPoint};
};

}  // namespace warpbox
