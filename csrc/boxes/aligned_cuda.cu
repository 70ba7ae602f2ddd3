// Aligned values and losses in CUDA: one pair to a thread, and each box in one access.
#include <cstdint>

#include "boxes/aligned.h"
#include "boxes/cuda_tile.h"
#include "boxes/jobs.h"
#include "core/cuda/launch.h"
#include "core/cuda/memory.h"
#include "core/cuda/reduce.h"

namespace warpbox {
namespace {

template <class Metric, class Real = typename Metric::Real>
__device__ __forceinline__ AlignedPair<Metric, Real> load_pair(const AlignedPairs& pairs,
                                                               int64_t pair) {
  return {load_record<Metric::kCoordinates, Real>(pairs.boxes1, pair),
          load_record<Metric::kCoordinates, Real>(pairs.boxes2, pair),
          pairs.weight ? load<Real>(pairs.weight, pair) : Real{1}};
}

// `out` takes each pair's term, or for a sum each block's total.
template <class Metric, class Real = typename Metric::Real>
WARPBOX_METRIC_KERNEL aligned_kernel(const AlignedIou job, const Metric metric, Real* out) {
  Real sum = 0;
  for (int64_t pair = thread_in_grid(); pair < job.pairs.boxes1.size[0];
       pair += threads_in_grid()) {
    const Real term = aligned_term(metric, job.pairs, load_pair<Metric>(job.pairs, pair));
    if (job.sum) {
      sum += term;
    } else {
      out[pair] = term;
    }
  }
  if (!job.sum) return;
  sum = block_sum(sum, 1);
  if (thread_in_block() == 0) out[blockIdx.x] = sum;
}

template <class Metric, class Real = typename Metric::Real>
WARPBOX_METRIC_KERNEL aligned_backward_kernel(const AlignedIouBackward job, const Metric metric) {
  const int64_t pair = thread_in_grid();
  if (pair >= job.pairs.boxes1.size[0]) return;
  const auto grad = aligned_term_backward(metric, job.pairs, load_pair<Metric>(job.pairs, pair),
                                          *job.grad_terms.at<Real>(pair));
  if (job.grad_boxes1) store_pack(job.grad_boxes1.at<Real>(pair), grad.first);
  if (job.grad_boxes2) store_pack(job.grad_boxes2.at<Real>(pair), grad.second);
  if (job.grad_weight) *job.grad_weight.at<Real>(pair) = grad.weight;
}

template <class Metric>
void forward(Cuda cuda, const AlignedIou& job, const Metric& metric) {
  using Real = typename Metric::Real;
  int64_t blocks = ceil_div(job.pairs.boxes1.size[0], kBlockThreads);
  if (job.sum) {
    constexpr int kBlocksWorthASecondLaunch = 5;
    blocks =
        blocks < kBlocksWorthASecondLaunch ? 1 : min(blocks, int64_t{8} * cuda.multiprocessors);
  }
  const bool two_passes = job.sum && blocks > 1;
  Real* terms = job.terms.at<Real>();
  Real* out = two_passes ? cuda.workspace->allocate<Real>(blocks) : terms;
  launch(aligned_kernel<Metric>, blocks, kBlockThreads, 0, cuda.stream, job, metric, out);
  if (two_passes) sum_rows(cuda, out, blocks, 1, terms);
}

}  // namespace

void run(Cuda cuda, const AlignedIou& job) {
  visit_metric(job.pairs.options, [&](const auto& metric) { forward(cuda, job, metric); });
}

void run(Cuda cuda, const AlignedIouBackward& job) {
  visit_metric(job.pairs.options, [&]<class Metric>(const Metric& metric) {
    launch(aligned_backward_kernel<Metric>, ceil_div(job.pairs.boxes1.size[0], kBlockThreads),
           kBlockThreads, 0, cuda.stream, job, metric);
  });
}

}  // namespace warpbox
