// The search of a Tree, for the CPU and CUDA alike.
//
// It is the branch-and-bound search of Friedman, Bentley and Finkel, "An Algorithm for Finding Best
// Matches in Logarithmic Expected Time" (ACM TOMS 1977): visit the nearer child first, and skip a
// node whose box is farther than the worst neighbour kept so far.
//
// Queries are put in a tree of their own, so that consecutive ones lie close together. A packet of
// them shares one walk, with a query in each lane of a CPU vector or of a warp, and enters a node
// if any of them needs it. This is packet traversal, from Wald, Slusallek, Benthin and Wagner,
// "Interactive Rendering with Coherent Ray Tracing" (Eurographics 2001).
#pragma once

#include "points/knn/nearest.h"

namespace warpbox {

// The queries that share a walk. `Lanes` gives the types V (a coordinate in each lane) and I (an
// index in each lane), and counts the lanes in which a condition holds. kDims is kUsualDims, or 0
// for any number of axes.
template <class Lanes, int kDims>
struct Packet {
  using V = typename Lanes::V;
  using I = typename Lanes::I;
  using Real = ScalarOf<V>;

  V held[kDims > 0 ? kDims : 1];  // the coordinates, in registers, if kDims > 0
  const V* stored;                // the coordinates, in memory, if kDims = 0
  I begin, end;                   // the span of each query's cloud
  I own_point;                    // the query's own number, which the search skips; or -1

  // Distances to points and to nodes both come from here and round alike, so a node never seems
  // farther than a point in it.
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

  // The squared distance to the node's box, or NaN if the node holds none of the query's cloud.
  WARPBOX_INLINE V to_node(const Tree<Real>& tree, int32_t node, int level) const {
    const Real* low = tree.low(node);
    const Real* high = tree.high(node);
    const V sum = sum_of_squares(tree.dims, [low, high](int axis, V query) {
      return max(max(low[axis] - query, query - high[axis]), V{});
    });
    const Span span = tree.span(node, level);
    return (begin < span.end) & (end > span.begin) ? sum : splat<V>(kNan<Real>);
  }
};

// Offers `best` every point that could be among a query's nearest. `best` has `worst()`, and
// `insert(neighbor)`, which changes only the lanes where the neighbour comes before the worst.
template <class Lanes, int kDims, class Best, class Real>
WARPBOX_INLINE void search(const Tree<Real>& tree, const Packet<Lanes, kDims>& packet, Best& best) {
  using V = typename Lanes::V;
  using I = typename Lanes::I;
  // No point in the node comes before this. Ties are broken by number, so with the node's least
  // number the search need not visit every one of many equal points.
  const auto bound = [&](int32_t node, int level) {
    return Neighbor<V, I>{packet.to_node(tree, node, level), splat<I>(tree.least_points[node])};
  };

  int32_t node = 1;
  int level = 0;
  // A bit stack takes the place of a stack of nodes. Bit i is set if the sibling of the node's
  // ancestor i levels up is still to be visited.
  uint32_t put_off = 0;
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
        // If both children are needed, the lanes vote on which is nearer.
        const bool go_right = both ? Lanes::count(right_helps & right.before(left)) >
                                         Lanes::count(left_helps & left.before(right))
                                   : for_right > 0;
        node = 2 * node + (go_right ? 1 : 0);
        put_off = put_off << 1 | (both ? 1 : 0);
        ++level;
        continue;
      }
    } else {
      const Span span = tree.span(node, level);
      for (int32_t place = span.begin; place < span.end; ++place) {
        const V squared = packet.to_point(tree, place);
        if (Lanes::count(squared <= best.worst().squared_distance) == 0) continue;
        const I point = splat<I>(tree.points[place]);
        const auto allowed =
            (packet.begin <= place) & (packet.end > place) & (packet.own_point != point);
        best.insert({allowed ? squared : splat<V>(kNan<Real>), point});
      }
    }

    // Climb to the deepest sibling that was put off and may still hold a nearer point.
    do {
      if (put_off == 0) return;
      for (; put_off % 2 == 0; put_off /= 2, --level) node /= 2;
      put_off -= 1;
      node ^= 1;  // Siblings differ only in their last bit.
    } while (Lanes::count(bound(node, level).before(best.worst())) == 0);
  }
}

}  // namespace warpbox
