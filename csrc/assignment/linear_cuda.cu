// linear_assignment in CUDA. The solver reads one target's costs at a time, so a first kernel puts
// those side by side: a transpose through a padded tile in shared memory, which coalesces both
// ways.
#include <cstdint>

#include "assignment/cuda_solver.h"
#include "core/cuda/launch.h"
#include "core/cuda/memory.h"
#include "core/tiles.h"

namespace warpbox {
namespace {

constexpr int kSide = kWarpSize;

template <class Real>
WARPBOX_KERNEL transpose_kernel(const Batch<3> cost, const MutableView<3> by_target, unsigned down,
                                unsigned across) {
  __shared__ Real tile[kSide][kSide + 1];
  const int64_t problem = blockIdx.x / across / down;
  const int64_t first_query = int64_t{blockIdx.x / across % down} * kSide;
  const int64_t first_target = int64_t{blockIdx.x % across} * kSide;
  const int queries = tile_extent(cost.items.size[1], first_query, kSide);
  const int targets = tile_extent(cost.items.size[2], first_target, kSide);
  const int lane = thread_in_block() % kSide;
  const View<2> matrix = cost[problem];

  for (int query = thread_in_block() / kSide; query < queries; query += kBlockThreads / kSide) {
    if (lane >= targets) break;
    tile[query][lane] = load<Real>(matrix[first_query + query], first_target + lane);
  }
  __syncthreads();
  for (int target = thread_in_block() / kSide; target < targets; target += kBlockThreads / kSide) {
    if (lane >= queries) break;
    *by_target.at<Real>(problem, first_target + target, first_query + lane) = tile[lane][target];
  }
}

}  // namespace

void run(Cuda cuda, const LinearAssignment& job) {
  const int64_t problems = job.cost.count();
  const int64_t queries = job.cost.items.size[1];
  const int64_t targets = job.cost.items.size[2];
  const auto down = static_cast<unsigned>(ceil_div(queries, kSide));
  const auto across = static_cast<unsigned>(ceil_div(targets, kSide));
  visit_real(job.cost.items.dtype, [&]<class Real>(Real) {
    const auto costs = dense_view(cuda.workspace->allocate<Real>(problems * targets * queries),
                                  kRealDType<Real>, problems, targets, queries);
    launch(transpose_kernel<Real>, problems * down * across, kBlockThreads, 0, cuda.stream,
           job.cost, costs, down, across);
    solve(cuda, {costs, job.counts, {}, job.queries});
  });
}

}  // namespace warpbox
