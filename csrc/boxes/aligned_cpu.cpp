// Aligned values and losses on the CPU: one pair to a lane.
#include <cstdint>

#include "boxes/aligned.h"
#include "boxes/jobs.h"
#include "core/cpu/parallel.h"
#include "core/cpu/read.h"

namespace warpbox {
namespace {

// Sums go chunk by chunk, so they do not depend on how threads share the chunks out.
constexpr int kChunkPairs = 1024;
constexpr int kChunksPerThread = 4;

template <class Metric, class Real = typename Metric::Real>
WARPBOX_INLINE AlignedPair<Metric, Vector<Real>> load_pairs(const AlignedPairs& pairs,
                                                            int64_t first) {
  return {load_records<Metric::kCoordinates, Real>(pairs.boxes1, first),
          load_records<Metric::kCoordinates, Real>(pairs.boxes2, first),
          pairs.weight ? load<Real>(pairs.weight, first) : splat<Vector<Real>>(1)};
}

// Calls `body(chunk, begin, end)` for each chunk of `count` pairs.
template <class Body>
void for_each_chunk(int64_t count, const Body& body) {
  parallel_for(ceil_div(count, kChunkPairs), kChunksPerThread, [&](int64_t begin, int64_t end) {
    for (int64_t chunk = begin; chunk < end; ++chunk) {
      body(chunk, chunk * kChunkPairs, min(count, (chunk + 1) * kChunkPairs));
    }
  });
}

template <class Metric>
void forward(Cpu cpu, const AlignedIou& job, const Metric& metric) {
  using Real = typename Metric::Real;
  const int64_t count = job.pairs.boxes1.size[0];
  const int64_t chunks = ceil_div(count, kChunkPairs);
  Real* terms = job.terms.at<Real>();
  Real* chunk_sums = job.sum && chunks > 1 ? cpu.workspace->allocate<Real>(chunks) : terms;

  for_each_chunk(count, [&](int64_t chunk, int64_t begin, int64_t end) {
    Vector<Real> sum{};
    for (int64_t pair = begin; pair < end; pair += kLanes<Real>) {
      const auto term = aligned_term(metric, job.pairs, load_pairs<Metric>(job.pairs, pair));
      if (job.sum) {
        sum += keep_first(term, end - pair);
      } else {
        store(terms + pair, term, end - pair);
      }
    }
    if (job.sum) chunk_sums[chunk] = sum_lanes(sum);
  });

  if (job.sum) {
    double total = 0;
    for (int64_t chunk = 0; chunk < chunks; ++chunk) total += chunk_sums[chunk];
    *terms = static_cast<Real>(total);
  }
}

template <class Metric>
void backward(const AlignedIouBackward& job, const Metric& metric) {
  using Real = typename Metric::Real;
  for_each_chunk(job.pairs.boxes1.size[0], [&](int64_t /*chunk*/, int64_t begin, int64_t end) {
    for (int64_t pair = begin; pair < end; pair += kLanes<Real>) {
      const auto grad = aligned_term_backward(
          metric, job.pairs, load_pairs<Metric>(job.pairs, pair), load<Real>(job.grad_terms, pair));
      const int64_t remaining = end - pair;
      if (job.grad_boxes1) store_records(job.grad_boxes1.at<Real>(pair), grad.first, remaining);
      if (job.grad_boxes2) store_records(job.grad_boxes2.at<Real>(pair), grad.second, remaining);
      if (job.grad_weight) store(job.grad_weight.at<Real>(pair), grad.weight, remaining);
    }
  });
}

}  // namespace

void run(Cpu cpu, const AlignedIou& job) {
  visit_metric(job.pairs.options, [&](const auto& metric) { forward(cpu, job, metric); });
}

void run(Cpu /*cpu*/, const AlignedIouBackward& job) {
  visit_metric(job.pairs.options, [&](const auto& metric) { backward(job, metric); });
}

}  // namespace warpbox
