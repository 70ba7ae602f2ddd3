// match_queries in CUDA. box_iou's kernel writes each image's overlaps, another turns those into
// costs in place, and the solver follows. A softmax takes one more kernel, for its divisors.
#include <cstdint>

#include "assignment/cuda_block.h"
#include "assignment/cuda_solver.h"
#include "assignment/query_costs.h"
#include "core/cuda/memory.h"
#include "core/cuda/reduce.h"
#include "core/tiles.h"

namespace warpbox {
namespace {

template <class Real>
struct Softmax {
  Real greatest, total;
};

// A warp takes one query's logits. `softmaxes` is [B, Q].
template <class Real>
WARPBOX_KERNEL softmax_kernel(const Detections given, Softmax<Real>* softmaxes) {
  const int64_t query = thread_in_grid() / kWarpSize;
  if (query >= given.images() * given.predictions()) return;
  const int lane = thread_in_block() % kWarpSize;
  const View<1> logits = given.scores[query / given.predictions()][query % given.predictions()];
  Real greatest = -INFINITY;
  for (int64_t label = lane; label < given.classes(); label += kWarpSize) {
    greatest = max(greatest, load<Real>(logits, label));
  }
  greatest = -warp_min(-greatest);
  Real total = 0;
  for (int64_t label = lane; label < given.classes(); label += kWarpSize) {
    total += exp_of_minus(greatest - load<Real>(logits, label));
  }
  total = warp_sum(total);
  if (lane == 0) softmaxes[query] = {greatest, total};
}

// A block takes one target, and its threads share out the queries. `costs` is [B, T, Q].
template <class Real>
WARPBOX_KERNEL costs_kernel(const MatchQueries job, const Softmax<Real>* softmaxes, Real* costs) {
  const Detections& given = job.detections;
  const int64_t image = blockIdx.x / given.targets();
  const auto target = static_cast<int>(blockIdx.x % given.targets());
  const int64_t label = checked_label(given, image, target);
  if (label < 0) return;
  const View<1> logits = given.scores[image].transposed()[label];
  const View<1> target_box = given.target_boxes[image][target];
  const View<2> boxes = given.boxes[image];
  const CostWeights<Real> weights(job);
  Real* row = costs + int64_t{blockIdx.x} * given.predictions();

  for (int query = thread_in_block(); query < given.predictions(); query += threads_in_block()) {
    Real l1 = 0;
    WARPBOX_DO_NOT_UNROLL
    for (int c = 0; c < given.coordinates(); ++c) {
      l1 += absolute(load<Real>(boxes[query], c) - load<Real>(target_box, c));
    }
    const Real logit = load<Real>(logits, query);
    if (job.class_cost == ClassCost::kFocal) {
      row[query] = weights.cost(focal_cost(logit), l1, row[query]);
    } else {
      const auto [greatest, total] = softmaxes[image * given.predictions() + query];
      row[query] = weights.cost(softmax_cost(logit, greatest, total), l1, row[query]);
    }
  }
}

template <class Real>
void match(Cuda cuda, const MatchQueries& job) {
  const Detections& given = job.detections;
  const int64_t queries = given.images() * given.predictions();
  Real* costs = cuda.workspace->allocate<Real>(queries * given.targets());
  const auto matrices =
      dense_view(costs, kRealDType<Real>, given.images(), given.targets(), given.predictions());
  run(cuda, PairwiseIou{given.options, given.target_boxes, given.boxes, matrices});

  Softmax<Real>* softmaxes = nullptr;
  if (job.class_cost == ClassCost::kSoftmax) {
    softmaxes = cuda.workspace->allocate<Softmax<Real>>(queries);
    launch(softmax_kernel<Real>, ceil_div(queries, kBlockThreads / kWarpSize), kBlockThreads, 0,
           cuda.stream, given, softmaxes);
  }
  launch(costs_kernel<Real>, given.images() * given.targets(),
         min(round_up(given.predictions(), kWarpSize), kBlockThreads / 2), 0, cuda.stream, job,
         softmaxes, costs);
  solve(cuda, {matrices, {}, given.target_labels, job.queries});
}

}  // namespace

void run(Cuda cuda, const MatchQueries& job) {
  visit_real(job.detections.options.precision, [&]<class Real>(Real) { match<Real>(cuda, job); });
}

}  // namespace warpbox
