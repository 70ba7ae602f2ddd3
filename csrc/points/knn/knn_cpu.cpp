// k nearest neighbours on the CPU: build the k-d trees, and search with a query in each lane of a
// SIMD vector (see search.h).
#include <bit>
#include <cstdint>

#include "core/cpu/simd.h"
#include "core/tiles.h"
#include "points/knn/cpu_build.h"
#include "points/knn/query.h"
#include "points/knn/search.h"

namespace warpbox {
namespace {

// An insertion costs O(k) in a sorted list and O(log k) in a heap, but only lists can be updated in
// all lanes at once. Beyond this k, queries go one at a time with a heap.
constexpr int kLongestSortedList = 256;

template <class Real>
struct VectorLanes {
  using V = Vector<Real>;
  using I = LaneIndices<Real>;
  static constexpr int kCount = kLanes<Real>;
  WARPBOX_INLINE static int count(I mask) { return __builtin_popcount(lane_bits(mask)); }
};

template <class Real>
struct OneLane {
  using V = Real;
  using I = int32_t;
  static constexpr int kCount = 1;
  WARPBOX_INLINE static int count(bool holds) { return holds ? 1 : 0; }
};

template <class T>
WARPBOX_INLINE auto& lane_of(T& lanes, int lane) {
  return reinterpret_cast<ScalarOf<T>*>(&lanes)[lane];
}

// A list for each lane, of its query's nearest points in order.
template <class Real>
class SortedLists {
 public:
  using Item = Neighbor<Vector<Real>, LaneIndices<Real>>;

  WARPBOX_INLINE SortedLists(Item* slots, int64_t /*stride*/, int32_t size)
      : slots_(slots), size_(size) {
    for (int32_t slot = 0; slot < size; ++slot) slots_[slot] = worst_;
  }

  WARPBOX_INLINE const Item& worst() const { return worst_; }

  // A step of insertion sort, in all lanes at once. `moving` marks the lanes in which the item has
  // not yet reached its slot.
  WARPBOX_INLINE void insert(const Item& item) {
    auto moving = item.before(worst_);
    Item below = worst_;
    int32_t slot = size_ - 1;
    for (; slot > 0 && lane_bits(moving) != 0; --slot) {
      const Item above = slots_[slot - 1];
      const auto passes = item.before(above);
      slots_[slot] = choose(passes, above, choose(moving, item, below));
      moving = passes;
      below = above;
    }
    slots_[slot] = choose(moving, item, below);
    worst_ = slots_[size_ - 1];
  }

  WARPBOX_INLINE void sort() {}
  WARPBOX_INLINE Item& operator[](int64_t slot) const { return slots_[slot]; }

 private:
  WARPBOX_INLINE static Item choose(LaneIndices<Real> mask, const Item& a, const Item& b) {
    return {mask ? a.squared_distance : b.squared_distance, mask ? a.point : b.point};
  }

  Item* slots_;
  int32_t size_;
  Item worst_{splat<Vector<Real>>(kInfinity<Real>), splat<LaneIndices<Real>>(kNoPoint)};
};

// Finds and writes the neighbours of the queries from place `first` on. Spare lanes repeat the last
// query.
template <class Lanes, class Best, int kDims, class Real>
void search_packet(const Knn& job, const Tree<Real> tree, const Tree<Real>& queries, int32_t first,
                   typename Best::Item* slots, typename Lanes::V* coordinates) {
  const int count = tile_extent(queries.count, first, Lanes::kCount);
  Packet<Lanes, kDims> packet{};
  packet.stored = coordinates;
  Span cloud{};
  for (int lane = 0; lane < Lanes::kCount; ++lane) {
    const int32_t place = first + min(lane, count - 1);
    const Query<Real> query(job, queries, place);
    // Finding a cloud's span may take a binary search, so reuse the previous lane's if it fits.
    if (query.number < cloud.begin || query.number >= cloud.end || job.queries.positions) {
      cloud = cloud_span(job.points, query.id);
    }
    for (int axis = 0; axis < tree.dims; ++axis)
      lane_of(coordinates[axis], lane) = queries.at(place)[axis];
    lane_of(packet.begin, lane) = query.finite ? cloud.begin : 0;
    lane_of(packet.end, lane) = query.finite ? cloud.end : 0;
    lane_of(packet.own_point, lane) = query.own_point;
  }
  for (int axis = 0; axis < kDims; ++axis) packet.held[axis] = coordinates[axis];

  const int32_t size = slots_needed(job);
  Best best(slots, 1, size);
  if (size > 0) search(tree, packet, best);
  best.sort();
  for (int lane = 0; lane < count; ++lane) {
    Query<Real>(job, queries, first + lane).write(job, size, [&](int64_t slot) {
      return Neighbor<Real, int32_t>{lane_of(best[slot].squared_distance, lane),
                                     static_cast<int32_t>(lane_of(best[slot].point, lane))};
    });
  }
}

template <class Lanes, class Best, class Real>
void search_all(Cpu cpu, const Knn& job, const Tree<Real>& tree, const Tree<Real>& queries) {
  constexpr int kQueriesPerTurn = 256;
  const int64_t turns = ceil_div(queries.count, kQueriesPerTurn);
  const int64_t threads = min<int64_t>(cpu.threads(), turns);
  // The padding keeps threads off each other's cache lines (false sharing).
  const int64_t slot_count = slots_needed(job) + 8;
  const int64_t axis_count = tree.dims + 16;
  auto* slots = cpu.workspace->allocate<typename Best::Item>(threads * slot_count);
  auto* coordinates = cpu.workspace->allocate<typename Lanes::V>(threads * axis_count);
  const auto search_one = tree.dims == kUsualDims ? search_packet<Lanes, Best, kUsualDims, Real>
                                                  : search_packet<Lanes, Best, 0, Real>;
  // Some queries cost more than others, so a free thread takes the next few (dynamic scheduling).
  int64_t next_turn = 0;
  cpu.parallel_for(threads, 1, [&](int64_t thread, int64_t /*end*/) {
    for (int64_t turn; (turn = __atomic_fetch_add(&next_turn, 1, __ATOMIC_RELAXED)) < turns;) {
      const int64_t end = min<int64_t>((turn + 1) * kQueriesPerTurn, queries.count);
      for (int64_t first = turn * kQueriesPerTurn; first < end; first += Lanes::kCount) {
        search_one(job, tree, queries, static_cast<int32_t>(first), slots + thread * slot_count,
                   coordinates + thread * axis_count);
      }
    }
  });
}

}  // namespace

void run(Cpu /*cpu*/, const FindUnsortedId& job) {
  const Indices ids = indices_of(job.ids);
  for (int64_t place = ids.size - 1; place > 0; --place) {
    if (ids[place] < ids[place - 1]) *job.found = place;
  }
}

void run(Cpu cpu, const SpatialOrder& job) {
  visit_real(job.points.positions.dtype, [&]<class Real>(Real) {
    constexpr int kPointsPerThread = 32768;
    const Tree<Real> tree = TreeBuilder<Real>(cpu, job.points, /*sort_leaves=*/true).build();
    cpu.parallel_for(tree.count, kPointsPerThread, [&](int64_t begin, int64_t end) {
      for (int64_t place = begin; place < end; ++place)
        tree.write_order(job, static_cast<int32_t>(place));
    });
  });
}

void run(Cpu cpu, const Knn& job) {
  visit_real(job.distances.dtype, [&]<class Real>(Real) {
    const Tree<Real> tree = TreeBuilder<Real>(cpu, job.points).build();
    const Tree<Real> queries =
        job.queries.positions ? TreeBuilder<Real>(cpu, job.queries).build() : tree;
    if (slots_needed(job) <= kLongestSortedList) {
      search_all<VectorLanes<Real>, SortedLists<Real>>(cpu, job, tree, queries);
    } else {
      search_all<OneLane<Real>, NeighborHeap<Real>>(cpu, job, tree, queries);
    }
  });
}

}  // namespace warpbox
