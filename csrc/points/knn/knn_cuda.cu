// k nearest neighbours in CUDA: build the k-d trees, and search with a query in each lane of a warp
// (see search.h). A warp's threads all read the same node, so one load serves them all.
#include <cstdint>

#include "core/cuda/launch.h"
#include "core/tiles.h"
#include "points/knn/cuda_build.h"
#include "points/knn/query.h"
#include "points/knn/search.h"

namespace warpbox {
namespace {

constexpr int kSearchThreads = 128;
constexpr int64_t kMostSharedBytes = int64_t{48} << 10;

template <class Real>
struct WarpLanes {
  using V = Real;
  using I = int32_t;
  __device__ __forceinline__ static int count(bool holds) {
    // A warp vote gives a bit for each lane, and a population count adds them up.
    return __popc(__ballot_sync(kWholeWarp, holds));
  }
};

// A thread compares one cloud id with the one before it.
WARPBOX_KERNEL check_kernel(const Indices ids) {
  const int64_t place = thread_in_grid() + 1;
  if (place < ids.size && ids[place] < ids[place - 1])
    device_fail("warpbox.knn: cloud ids must be sorted");
}

// A thread finds and writes one query's neighbours. Threads past the last query repeat it, because
// a vote needs the whole warp. A block's heaps are interleaved, and lie in shared memory unless
// they are too large and `global_heaps` is given.
template <class Real, int kDims>
WARPBOX_KERNEL search_kernel(const Knn job, const Tree<Real> tree, const Tree<Real> queries,
                             Neighbor<Real, int32_t>* global_heaps) {
  const int32_t size = slots_needed(job);
  auto* heaps = global_heaps != nullptr ? global_heaps + int64_t{blockIdx.x} * kSearchThreads * size
                                        : dynamic_shared<Neighbor<Real, int32_t>>();
  const int lane = thread_in_block() % kWarpSize;
  for (int64_t place = thread_in_grid(); place - lane < queries.count; place += threads_in_grid()) {
    const Query<Real> query(job, queries,
                            static_cast<int32_t>(min<int64_t>(place, queries.count - 1)));
    const Span cloud = query.finite ? cloud_span(job.points, query.id) : Span{0, 0};
    Packet<WarpLanes<Real>, kDims> packet{
        {}, query.coordinates, cloud.begin, cloud.end, query.own_point};
    if constexpr (kDims > 0) {
      WARPBOX_UNROLL
      for (int axis = 0; axis < kDims; ++axis) packet.held[axis] = query.coordinates[axis];
    }

    NeighborHeap<Real> best(heaps + thread_in_block(), kSearchThreads, size);
    if (size > 0) search(tree, packet, best);
    best.sort();
    if (place < queries.count) query.write(job, size, [&](int64_t slot) { return best[slot]; });
  }
}

template <class Real>
void find_neighbors(Cuda cuda, const Knn& job) {
  using Item = Neighbor<Real, int32_t>;
  const Tree<Real> tree = build_tree<Real>(cuda, job.points);
  const Tree<Real> queries = job.queries.positions ? build_tree<Real>(cuda, job.queries) : tree;

  const int64_t block_items = int64_t{kSearchThreads} * slots_needed(job);
  int64_t shared_bytes = block_items * int64_t{sizeof(Item)};
  int64_t blocks = ceil_div<int64_t>(queries.count, kSearchThreads);
  Item* global_heaps = nullptr;
  if (shared_bytes > kMostSharedBytes) {
    shared_bytes = 0;
    blocks = min(blocks, int64_t{8} * cuda.multiprocessors);
    global_heaps = cuda.workspace->allocate<Item>(blocks * block_items);
  }
  launch(tree.dims == kUsualDims ? search_kernel<Real, kUsualDims> : search_kernel<Real, 0>, blocks,
         kSearchThreads, shared_bytes, cuda.stream, job, tree, queries, global_heaps);
}

}  // namespace

void run(Cuda cuda, const FindUnsortedId& job) {
  launch(check_kernel, ceil_div(job.ids.size[0], kBlockThreads), kBlockThreads, 0, cuda.stream,
         indices_of(job.ids));
}

void run(Cuda cuda, const Knn& job) {
  visit_real(job.distances.dtype, [&]<class Real>(Real) { find_neighbors<Real>(cuda, job); });
}

}  // namespace warpbox
