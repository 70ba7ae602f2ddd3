// Compares each box with its counterpart in CUDA, for aligned values, losses and their gradients.
// A thread takes one pair at a time. Sums are two-pass reductions: within each block, and then over
// the blocks in a second launch. So they need no atomics, and their order is fixed.
#include <bit>
#include <cstdint>

#include "boxes/aligned.h"
#include "boxes/cuda_tile.h"
#include "boxes/jobs.h"
#include "core/cuda/launch.h"
#include "core/cuda/memory.h"
#include "core/cuda/reduce.h"
#include "core/tiles.h"

namespace warpbox {
namespace {

template <class Metric, class Real = typename Metric::Real>
__device__ __forceinline__ AlignedPair<Metric, Real> load_pair(const AlignedPairs& pairs,
                                                               int64_t pair) {
  return {load_box<Metric>(pairs.boxes1, pair), load_box<Metric>(pairs.boxes2, pair),
          pairs.weight ? load<Real>(pairs.weight.items, pairs.weight.offset(pair)) : Real{1}};
}

template <class Metric, class Real = typename Metric::Real>
__device__ __forceinline__ AlignedPair<Metric, Real> gradients_of(const AlignedIouBackward& job,
                                                                  const Metric& metric,
                                                                  int64_t pair) {
  const Real grad = load_result<Real>(job.grad_terms.items, job.grad_terms.offset(pair));
  return aligned_term_backward(metric, job.pairs, load_pair<Metric>(job.pairs, pair), grad);
}

// Writes each pair's term, or else each block's sum of them to `totals`, in a grid-stride loop.
template <class Metric, class Real = typename Metric::Real>
WARPBOX_METRIC_KERNEL aligned_kernel(const AlignedIou job, const Metric metric, Real* totals) {
  Real sum = 0;
  for (int64_t pair = thread_in_grid(); pair < job.pairs.count(); pair += threads_in_grid()) {
    const Real term = aligned_term(metric, job.pairs, load_pair<Metric>(job.pairs, pair));
    if (job.sum) {
      sum += term;
    } else {
      store_results(job.terms, pair, Array<Real, 1>{term});
    }
  }
  if (!job.sum) return;
  sum = block_sum(sum, 1);
  if (thread_in_block() == 0) totals[blockIdx.x] = sum;
}

template <class Metric, class Real = typename Metric::Real>
WARPBOX_METRIC_KERNEL aligned_backward_kernel(const AlignedIouBackward job, const Metric metric) {
  const int64_t pair = thread_in_grid();
  if (pair >= job.pairs.count()) return;
  const auto grad = gradients_of(job, metric, pair);
  if (job.grad_boxes1) store_pack(job.grad_boxes1.at<Real>(pair), grad.first);
  if (job.grad_boxes2) store_pack(job.grad_boxes2.at<Real>(pair), grad.second);
  if (job.grad_weight) *job.grad_weight.at<Real>(pair) = grad.weight;
}

// The gradient of a broadcast operand. Laid out as a matrix with a column for each of its items,
// the pairs' gradients are summed down the columns. A block takes `width` columns and one part of
// the rows. `sums` is [parts, columns, fields].
template <class Metric, class Real = typename Metric::Real>
WARPBOX_METRIC_KERNEL broadcast_backward_kernel(const AlignedIouBackward job, const Metric metric,
                                                int width, unsigned parts, Real* sums) {
  const int64_t columns = job.first_gradient().size[0];
  const int64_t fields = job.first_gradient().size[1];
  const int thread = thread_in_block();
  const int slices = kBlockThreads / width;
  const int64_t part = blockIdx.x % parts;
  const int64_t column = int64_t{blockIdx.x / parts} * width + thread % width;
  const int64_t step = columns * slices * parts;

  CoordinatesOf<Metric, Real> sum{};
  for (int64_t pair = (part * slices + thread / width) * columns + column;
       column < columns && pair < job.pairs.count(); pair += step) {
    const auto grad = gradients_of(job, metric, pair);
    if (job.grad_boxes1) sum += grad.first;
    if (job.grad_boxes2) sum += grad.second;
    if (job.grad_weight) sum[0] += grad.weight;
  }
  WARPBOX_UNROLL
  for (int field = 0; field < Metric::kCoordinates; ++field) {
    const Real total = block_sum(sum[field], width);
    if (thread < width && column < columns && field < fields) {
      sums[(part * columns + column) * fields + field] = total;
    }
  }
}

template <class Metric>
void forward(Cuda cuda, const AlignedIou& job, const Metric& metric) {
  using Real = typename Metric::Real;
  int64_t blocks = ceil_div(job.pairs.count(), kBlockThreads);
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

template <class Metric>
void backward_of_broadcast(Cuda cuda, const AlignedIouBackward& job, const Metric& metric) {
  using Real = typename Metric::Real;
  constexpr int kLeastThreadRows = 8;
  const MutableView<2> result = job.first_gradient();
  const int64_t columns = result.size[0];
  const int64_t rows = job.pairs.count() / columns;
  // A warp's worth of columns, or more where there are too few rows to keep the threads busy.
  const auto wanted = max<int64_t>(kWarpSize, kBlockThreads / ceil_div(rows, kLeastThreadRows));
  const auto width = static_cast<int>(std::bit_ceil<uint64_t>(min(columns, wanted)));
  const int64_t strips = ceil_div(columns, width);
  const int64_t parts = min(ceil_div(int64_t{4} * cuda.multiprocessors, strips),
                            ceil_div(rows, kLeastThreadRows * kBlockThreads / width));
  const int64_t size = columns * result.size[1];
  Real* sums = parts == 1 ? result.at<Real>() : cuda.workspace->allocate<Real>(parts * size);
  launch(broadcast_backward_kernel<Metric>, strips * parts, kBlockThreads, 0, cuda.stream, job,
         metric, width, static_cast<unsigned>(parts), sums);
  if (parts > 1) sum_rows(cuda, sums, parts, size, result.at<Real>());
}

}  // namespace

void run(Cuda cuda, const AlignedIou& job) {
  visit_metric(job.pairs.options, [&](const auto& metric) { forward(cuda, job, metric); });
}

void run(Cuda cuda, const AlignedIouBackward& job) {
  visit_metric(job.pairs.options, [&]<class Metric>(const Metric& metric) {
    if (job.sums()) return backward_of_broadcast(cuda, job, metric);
    launch(aligned_backward_kernel<Metric>, ceil_div(job.pairs.count(), kBlockThreads),
           kBlockThreads, 0, cuda.stream, job, metric);
  });
}

}  // namespace warpbox
