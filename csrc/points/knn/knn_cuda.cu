// k nearest neighbours in CUDA: build the k-d trees, and search with a query in each lane of a warp
// (see search.h). A warp's threads all read the same node, so one load serves them all. Small
// clouds go to brute_force_cuda.cu.
#include <cstdint>

#include "core/cuda/launch.h"
#include "core/tiles.h"
#include "points/knn/cuda_brute_force.h"
#include "points/knn/cuda_build.h"
#include "points/knn/cuda_heaps.h"
#include "points/knn/search.h"

namespace warpbox {
namespace {

constexpr int kSearchThreads = 128;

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
    device_fail("warpbox: cloud ids must be sorted");
}

// A thread finds and writes one query's neighbours. Threads past the last query repeat it, because
// a vote needs the whole warp.
template <class Real, int kDims>
WARPBOX_KERNEL search_kernel(const Knn job, const Tree<Real> tree, const Tree<Real> queries,
                             const BlockHeaps<Real, kSearchThreads> heaps) {
  const int32_t size = slots_needed(job);
  const int lane = thread_in_block() % kWarpSize;
  for (int64_t place = thread_in_grid(); place - lane < queries.count; place += threads_in_grid()) {
    const auto own_place = static_cast<int32_t>(min<int64_t>(place, queries.count - 1));
    const Query<Real> query(job, queries, own_place);
    const IndexSpan cloud = query.finite ? cloud_span(job.points, query.id) : IndexSpan{0, 0};
    Packet<WarpLanes<Real>, kDims> packet{
        {}, queries.at(own_place), cloud.begin, cloud.end, query.own_point};
    if constexpr (kDims > 0) {
      WARPBOX_UNROLL
      for (int axis = 0; axis < kDims; ++axis) packet.held[axis] = packet.stored[axis];
    }

    NeighborHeap<Real> best = heaps.start(job);
    if (size > 0) search(tree, packet, best);
    best.sort();
    if (place < queries.count)
      query.write(job, best.length(), [&](int64_t slot) { return best[slot]; });
  }
}

template <class Real>
void search_trees(Cuda cuda, const Knn& job) {
  const Tree<Real> tree = build_tree<Real>(cuda, job.points);
  const Tree<Real> queries = job.queries.positions ? build_tree<Real>(cuda, job.queries) : tree;
  const BlockHeaps<Real, kSearchThreads> heaps(cuda, job, /*reserved_bytes=*/0);
  launch(tree.dims == kUsualDims ? search_kernel<Real, kUsualDims> : search_kernel<Real, 0>,
         heaps.blocks(), kSearchThreads, heaps.shared_bytes(), cuda.stream, job, tree, queries,
         heaps);
}

// A tree costs some thirty launches, and a larger GPU compares more pairs in that time. With many
// axes, a tree prunes too little.
bool tree_pays(Cuda cuda, const View<3>& positions) {
  constexpr int64_t kPointsPerMultiprocessor = 64;
  constexpr int kMostTreeDims = 15;
  return positions.size[1] > kPointsPerMultiprocessor * cuda.multiprocessors &&
         positions.size[2] <= kMostTreeDims;
}

}  // namespace

void run(Cuda cuda, const FindUnsortedId& job) {
  launch(check_kernel, ceil_div(job.ids.size[0], kBlockThreads), kBlockThreads, 0, cuda.stream,
         indices_of(job.ids));
}

void run(Cuda cuda, const Knn& job) {
  if (!tree_pays(cuda, job.points.positions)) return search_by_brute_force(cuda, job);
  visit_real(job.distances.dtype, [&]<class Real>(Real) { search_trees<Real>(cuda, job); });
}

}  // namespace warpbox
