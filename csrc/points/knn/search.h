// The search of a Tree, for the CPU and CUDA alike.
//
// Queries that are neighbours in their own tree go through it together, one to a lane of a CPU
// vector or of a warp. A node is opened if any of them needs it. `Lanes` gives the types V (a
// coordinate) and I (an index) for such a packet, and counts the lanes in which a condition holds.
#pragma once

#include <cstdint>

#include "points/knn/tree.h"

namespace warpbox {

template <class V, class I>
struct Neighbor {
  V squared_distance;
  I point;

  WARPBOX_INLINE auto before(const Neighbor& other) const {
    return (squared_distance < other.squared_distance) |
           ((squared_distance == other.squared_distance) & (point < other.point));
  }
};

// kDims is kUsualDims, or 0 for any number.
template <class Lanes, int kDims>
struct Packet {
  using V = typename Lanes::V;
  using I = typename Lanes::I;
  using Real = ScalarOf<V>;

  V held[kDims > 0 ? kDims : 1];  // the coordinates,
  const V* stored;                // or where they are, for kDims = 0
  I begin, end;                   // the places of each query's cloud
  I own_point;                    // which is not a candidate; or -1

  // Both distances round in the same order, so a node is never farther than a point in it.
  template <class Gap>
  WARPBOX_INLINE V sum_of_squares(int dims, const Gap& gap_along) const {
    V sum{};
    if constexpr (kDims > 0) {
      WARPBOX_UNROLL
      for (int axis = 0; axis < kDims; ++axis) {
        const V gap = gap_along(axis, held[axis]);
        sum = axis == 0 ? gap * gap : sum + gap * gap;
      }
    } else {
      for (int axis = 0; axis < dims; ++axis) {
        const V gap = gap_along(axis, stored[axis]);
        sum += gap * gap;
      }
    }
    return sum;
  }

  WARPBOX_INLINE V to_point(const Tree<Real>& tree, int32_t place) const {
    const Real* point = tree.at(place);
    return sum_of_squares(tree.dims, [point](int axis, V query) { return query - point[axis]; });
  }

  // NaN for a query whose cloud has no place in the node.
  WARPBOX_INLINE V to_node(const Tree<Real>& tree, int32_t node, int level) const {
    const Real* low = tree.low(node);
    const Real* high = tree.high(node);
    const V sum = sum_of_squares(tree.dims, [low, high](int axis, V query) {
      return max(max(low[axis] - query, query - high[axis]), V{});
    });
    const Run run = tree.run(node, level);
    return (begin < run.end) & (end > run.begin) ? sum : splat<V>(kNan<Real>);
  }
};

// `best` keeps each query's nearest so far: it has `worst()`, and `insert(neighbor)` for one that
// comes before that in some lane.
template <class Lanes, int kDims, class Best, class Real>
WARPBOX_INLINE void search(const Tree<Real>& tree, const Packet<Lanes, kDims>& packet, Best& best) {
  using V = typename Lanes::V;
  using I = typename Lanes::I;
  // A node's least point settles ties, without which equal points would all have to be visited.
  const auto bound = [&](int32_t node, int level) {
    return Neighbor<V, I>{packet.to_node(tree, node, level), splat<I>(tree.least_points[node])};
  };

  int32_t node = 1;
  int level = 0;
  uint32_t put_off = 0;  // a bit for each level above, the nearest last: its sibling is still to do
  while (true) {
    if (level < tree.depth) {
      const auto left = bound(2 * node, level + 1);
      const auto right = bound(2 * node + 1, level + 1);
      const auto left_helps = left.before(best.worst());
      const auto right_helps = right.before(best.worst());
      const int for_left = Lanes::count(left_helps);
      const int for_right = Lanes::count(right_helps);
      if (for_left + for_right > 0) {
        const bool both = for_left > 0 && for_right > 0;
        const bool go_right = both ? Lanes::count(right_helps & right.before(left)) >
                                         Lanes::count(left_helps & left.before(right))
                                   : for_right > 0;
        node = 2 * node + (go_right ? 1 : 0);
        put_off = put_off << 1 | (both ? 1 : 0);
        ++level;
        continue;
      }
    } else {
      const Run run = tree.run(node, level);
      for (int32_t place = run.begin; place < run.end; ++place) {
        const V squared = packet.to_point(tree, place);
        if (Lanes::count(squared <= best.worst().squared_distance) == 0) continue;
        const I point = splat<I>(tree.points[place]);
        const auto allowed =
            (packet.begin <= place) & (packet.end > place) & (packet.own_point != point);
        best.insert({allowed ? squared : splat<V>(kNan<Real>), point});
      }
    }

    // On to the nearest sibling that was put off and can still help.
    do {
      if (put_off == 0) return;
      for (; put_off % 2 == 0; put_off /= 2, --level) node /= 2;
      put_off -= 1;
      node ^= 1;
    } while (Lanes::count(bound(node, level).before(best.worst())) == 0);
  }
}

// The nearest of one query, as a heap with the worst on top. Its slots are `stride` apart.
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

  // After this, slots run from the nearest to the farthest.
  WARPBOX_INLINE void sort() {
    for (int32_t last = size_ - 1; last > 0; --last) {
      const Item moved = (*this)[last];
      (*this)[last] = (*this)[0];
      sink(moved, last);
    }
  }

  WARPBOX_INLINE Item& operator[](int64_t slot) const { return slots_[slot * stride_]; }

 private:
  // Replaces the top of the first `size` slots.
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

// One query's part of a job.
template <class Real>
struct Query {
  WARPBOX_INLINE Query(const Knn& job, const Tree<Real>& queries, int32_t place)
      : coordinates(queries.at(place)),
        number(queries.points[place]),
        finite(!is_nan(*coordinates)) {
    own_point = job.queries.positions ? -1 : number;
    id = cloud_id(job.queries.positions ? job.queries : job.points, number);
  }

  // `nearest(slot)` gives the `found` neighbours in order. The rest of the k are padding.
  template <class Nearest>
  WARPBOX_INLINE void write(const Knn& job, int32_t found, const Nearest& nearest) const {
    const int64_t k = job.neighbors.size[2];
    const int64_t first_point = job.points.ids ? 0 : id * job.points.positions.size[1];
    int32_t* points = job.neighbors.at<int32_t>() + number * k;
    Real* distances = job.distances.at<Real>() + number * k;
    const int own = own_point >= 0 ? 1 : 0;
    for (int64_t slot = 0; slot < k; ++slot) {
      Neighbor<Real, int32_t> neighbor{kInfinity<Real>, kNoPoint};
      if (finite && slot < own) neighbor = {0, own_point};
      if (slot >= own && slot - own < found) neighbor = nearest(slot - own);
      points[slot] =
          neighbor.point == kNoPoint ? -1 : static_cast<int32_t>(neighbor.point - first_point);
      distances[slot] = std::sqrt(neighbor.squared_distance);
    }
  }

  const Real* coordinates;
  int32_t number;
  bool finite;
  int32_t own_point;
  int64_t id;
};

// How many neighbours a search must keep: not the query itself, nor more than a cloud can have.
WARPBOX_INLINE int32_t slots_needed(const Knn& job) {
  const int64_t most = min(job.neighbors.size[2], job.points.positions.size[1]);
  return static_cast<int32_t>(job.queries.positions ? most : most - 1);
}

}  // namespace warpbox
