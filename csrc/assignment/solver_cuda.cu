// Solves assignment problems in CUDA (see paths.h). A block takes one problem, and its threads
// share out the columns. Each step of a search is a block-wide reduction to the nearest column. The
// arrays are in shared memory if they fit.
#include <cstdint>

#include "assignment/cuda_block.h"
#include "assignment/cuda_solver.h"
#include "assignment/paths.h"
#include "core/tiles.h"

namespace warpbox {
namespace {

// The rest of a block's 48 KiB is for its reductions.
constexpr int64_t kMostSharedBytes = 47 * 1024;

struct Nearest {
  static constexpr unsigned kTaken = 1U << 31;

  double distance;
  unsigned rank;  // the column, plus kTaken unless it is free

  __device__ Nearest shuffled(int lanes) const {
    return {__shfl_xor_sync(kWholeWarp, distance, lanes), __shfl_xor_sync(kWholeWarp, rank, lanes)};
  }
  __device__ Nearest or_nearer(const Nearest& other) const {
    const bool nearer =
        other.distance < distance || (other.distance == distance && other.rank < rank);
    return nearer ? other : *this;
  }
};

class RealTargets {
 public:
  __device__ RealTargets(const CostMatrices& problems, int64_t problem) {
    const int64_t targets = problems.costs.size[1];
    leading_ = problems.counts ? indices_of(problems.counts[problem])[0] : targets;
    if (leading_ < 0 || leading_ > targets) device_fail("warpbox: counts must lie in [0, T]");
    if (problems.labels) labels_ = indices_of(problems.labels[problem]);
  }

  __device__ bool operator()(int target) const {
    return target < leading_ && (labels_.data == nullptr || labels_[target] >= 0);
  }

 private:
  int64_t leading_;
  Indices labels_{};
};

template <class Real>
struct Matrix {
  const Real* data;
  int columns;
  int64_t row_stride, column_stride;
};

// Tries the paths through `row`, and finds the nearest column that is not visited.
template <class Real>
__device__ Nearest relax(const Matrix<Real>& matrix, const FiniteCosts& finite, const Paths& paths,
                         int row, double offset, bool first) {
  const Real* costs = matrix.data + row * matrix.row_stride;
  Nearest nearest{INFINITY, ~0U};
  for (int column = thread_in_block(); column < matrix.columns; column += threads_in_block()) {
    const double potential = paths.column_potential[column];
    if (is_nan(potential)) continue;
    double distance = (finite(double{costs[column * matrix.column_stride]}) + offset) - potential;
    if (first || distance < paths.distance[column]) {
      paths.distance[column] = distance;
      paths.previous_row[column] = row;
    } else {
      distance = paths.distance[column];
    }
    const unsigned taken = paths.row_of[column] == Paths::kNone ? 0 : Nearest::kTaken;
    nearest = nearest.or_nearer({distance, column + taken});
  }
  return block_reduce(nearest, [](const Nearest& a, const Nearest& b) { return a.or_nearer(b); });
}

template <class Real>
__device__ void assign(const Matrix<Real>& matrix, const FiniteCosts& finite, const Paths& paths,
                       int start) {
  const int thread = thread_in_block();
  int visited = 0;
  Visit visit{};
  for (int row = start; row != Paths::kNone; row = paths.row_of[visit.column], ++visited) {
    const double offset = visited == 0 ? 0 : visit.distance - paths.row_potential[row];
    const Nearest nearest = relax(matrix, finite, paths, row, offset, visited == 0);
    visit = {nearest.distance, static_cast<int>(nearest.rank & ~Nearest::kTaken)};
    if (thread != visit.column % threads_in_block()) continue;
    paths.visits[visited] = visit;
    paths.distance[visit.column] = NAN;
  }
  __syncthreads();
  for (int index = thread; index < visited; index += threads_in_block()) {
    paths.update_potentials(paths.visits[index], start, visit.distance);
  }
  __syncthreads();
  if (thread == 0) paths.augment(start, visit.column);
  __syncthreads();
}

// `memory` has `bytes` for each block, or is null if they are in shared memory.
template <class Real>
WARPBOX_KERNEL solve_kernel(const CostMatrices problems, char* memory, int64_t bytes) {
  const int64_t problem = blockIdx.x;
  const int thread = thread_in_block();
  const int threads = threads_in_block();
  const auto targets = static_cast<int>(problems.costs.size[1]);
  const auto queries = static_cast<int>(problems.costs.size[2]);
  const Real* costs = problems.costs.at<Real>(problem);
  const RealTargets is_real(problems, problem);

  int count = 0;
  Real greatest = 0;
  for (int target = 0; target < targets; ++target) {
    if (!is_real(target)) continue;
    ++count;
    for (int query = thread; query < queries; query += threads) {
      greatest = max(greatest, finite_magnitude(costs[int64_t{target} * queries + query]));
    }
  }
  const FiniteCosts finite(block_max(greatest), min(count, queries));

  // Padding keeps its place, as a row that is skipped or as a column that takes no part.
  const bool by_target = count <= queries;
  const int rows = by_target ? targets : queries;
  const Matrix<Real> matrix = by_target ? Matrix<Real>{costs, queries, queries, 1}
                                        : Matrix<Real>{costs, targets, 1, queries};
  const Paths paths(memory != nullptr ? memory + problem * bytes : dynamic_shared<char>(), rows,
                    matrix.columns);
  for (int column = thread; column < matrix.columns; column += threads) {
    paths.column_potential[column] = by_target || is_real(column) ? 0 : NAN;
    paths.row_of[column] = Paths::kNone;
  }
  for (int row = thread; row < rows; row += threads) paths.column_of[row] = Paths::kNone;
  __syncthreads();

  for (int row = 0; row < rows; ++row) {
    if (!by_target || is_real(row)) assign(matrix, finite, paths, row);
  }
  const int* found = by_target ? paths.column_of : paths.row_of;
  for (int target = thread; target < targets; target += threads) {
    *problems.queries.at<int64_t>(problem, target) = found[target];
  }
}

}  // namespace

void solve(Cuda cuda, const CostMatrices& problems) {
  const int64_t count = problems.costs.size[0];
  const int64_t targets = problems.costs.size[1];
  const int64_t queries = problems.costs.size[2];
  // Only with more targets than queries can the targets be the columns.
  const int64_t either_way =
      max(Paths::bytes(targets, queries), targets > queries ? Paths::bytes(queries, targets) : 0);
  const int64_t bytes = round_up(either_way, 16);
  const bool shared = bytes <= kMostSharedBytes;
  const auto threads =
      static_cast<int>(min<int64_t>(round_up(max(targets, queries), kWarpSize), kBlockThreads));
  visit_real(problems.costs.dtype, [&]<class Real>(Real) {
    launch(solve_kernel<Real>, count, threads, shared ? bytes : 0, cuda.stream, problems,
           shared ? nullptr : cuda.workspace->allocate<char>(count * bytes), bytes);
  });
}

}  // namespace warpbox
