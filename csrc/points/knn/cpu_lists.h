// Searching on the CPU with a query in each lane of a SIMD vector: the lanes, and their nearest.
#pragma once

#include <cstdint>

#include "core/cpu/simd.h"
#include "points/knn/nearest.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

template <class Real>
struct VectorLanes {
  using V = Vector<Real>;
  using I = LaneIndices<Real>;
  static constexpr int kCount = kLanes<Real>;
  WARPBOX_INLINE static int count(I mask) { return __builtin_popcount(lane_bits(mask)); }
};

template <class T>
WARPBOX_INLINE auto& lane_of(T& lanes, int lane) {
  return reinterpret_cast<ScalarOf<T>*>(&lanes)[lane];
}

// A list for each lane, of its query's nearest points in order. It takes only points that come
// before `limit`, and a list that is shorter than others ends in copies of that.
template <class Real>
class SortedLists {
 public:
  using Item = Neighbor<Vector<Real>, LaneIndices<Real>>;

  SortedLists() = default;
  WARPBOX_INLINE SortedLists(Item* slots, int64_t /*stride*/, int32_t size,
                             const Neighbor<Real, int32_t>& limit)
      : slots_(slots),
        size_(size),
        worst_{splat<Vector<Real>>(limit.squared_distance), splat<LaneIndices<Real>>(limit.point)} {
  }

  WARPBOX_INLINE const Item& worst() const { return worst_; }
  // The length of the longest list.
  WARPBOX_INLINE int32_t length() const { return length_; }

  // A step of insertion sort, in all lanes at once. `moving` marks the lanes in which the item has
  // not yet reached its slot.
  WARPBOX_INLINE void insert(const Item& item) {
    auto moving = item.before(worst_);
    Item below = worst_;
    const int32_t last = min(length_, size_ - 1);
    int32_t slot = last;
    for (; slot > 0 && lane_bits(moving) != 0; --slot) {
      const Item above = slots_[slot - 1];
      const auto passes = item.before(above);
      slots_[slot] = choose(passes, above, choose(moving, item, below));
      moving = passes;
      below = above;
    }
    slots_[slot] = choose(moving, item, below);
    if (length_ < size_ && lane_bits(slots_[last].before(worst_)) != 0) ++length_;
    if (length_ == size_) worst_ = slots_[last];
  }

  WARPBOX_INLINE void sort() {}
  WARPBOX_INLINE Item& operator[](int64_t slot) const { return slots_[slot]; }

 private:
  WARPBOX_INLINE static Item choose(LaneIndices<Real> mask, const Item& a, const Item& b) {
    return {mask ? a.squared_distance : b.squared_distance, mask ? a.point : b.point};
  }

  Item* slots_ = nullptr;
  int32_t size_ = 0;
  int32_t length_ = 0;
  Item worst_{};
};

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
