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

// What a point must come before in order to be a neighbour. With the number -1 no point wins a tie,
// and with kNoPoint every point does.
template <class Real>
WARPBOX_INLINE Neighbor<Real, int32_t> limit_of(const Knn& job) {
  if (job.squared_radius < 0) return {kInfinity<Real>, kNoPoint};
  return {static_cast<Real>(job.squared_radius), -1};
}

// Whether a neighbour is a point, and not the limit.
template <class I>
WARPBOX_INLINE auto is_point(I number) {
  return (number >= 0) & (number != kNoPoint);
}

// One query's nearest, of the points that come before `limit`, as a binary max-heap with the worst
// on top. See Williams, "Algorithm 232: Heapsort" (CACM 1964). Its slots are `stride` apart, so
// that threads can interleave theirs.
template <class Real>
class NeighborHeap {
 public:
  using Item = Neighbor<Real, int32_t>;

  WARPBOX_INLINE NeighborHeap(Item* slots, int64_t stride, int32_t size, const Item& limit)
      : slots_(slots), stride_(stride), size_(size), worst_(limit) {}

  WARPBOX_INLINE const Item& worst() const { return worst_; }
  WARPBOX_INLINE int32_t length() const { return length_; }

  WARPBOX_INLINE void insert(const Item& item) {
    if (!item.before(worst_)) return;
    if (length_ < size_) {
      rise(item, length_++);
    } else {
      sink(item, size_);
    }
    if (length_ == size_) worst_ = (*this)[0];
  }

  // Heapsort. Afterwards the slots go from the nearest to the farthest.
  WARPBOX_INLINE void sort() {
    for (int32_t last = length_ - 1; last > 0; --last) {
      const Item moved = (*this)[last];
      (*this)[last] = (*this)[0];
      sink(moved, last);
    }
  }

  WARPBOX_INLINE Item& operator[](int64_t slot) const { return slots_[slot * stride_]; }

 private:
  // Sifts `item` up from the empty slot at the end of the heap.
  WARPBOX_INLINE void rise(const Item& item, int32_t slot) {
    for (; slot > 0 && (*this)[(slot - 1) / 2].before(item); slot = (slot - 1) / 2)
      (*this)[slot] = (*this)[(slot - 1) / 2];
    (*this)[slot] = item;
  }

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
  int32_t length_ = 0;
  Item worst_;
};

}  // namespace warpbox
