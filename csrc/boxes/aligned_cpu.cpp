// Aligned values and losses on the CPU: one pair to a lane.
#include <algorithm>
#include <cstdint>

#include "boxes/aligned.h"
#include "boxes/cpu_result.h"
#include "boxes/jobs.h"
#include "core/cpu/read.h"
#include "core/tiles.h"

namespace warpbox {
namespace {

// Sums go chunk by chunk, so they do not depend on how threads share the chunks out.
constexpr int kChunkPairs = 1024;
constexpr int kChunksPerThread = 4;

// A chunk of a batch as a plain view. Items that are not evenly spaced are gathered first.
template <class Real, int kFields, int kRank = (kFields == 1 ? 1 : 2)>
class Window {
 public:
  [[gnu::noinline]] Window(const Batch<kRank>& batch, int64_t first, int count) {
    if (!batch) return;
    view = batch.run(first, count);
    // A vector takes one number in all its lanes quickly, but not one box or a number to convert.
    const bool slow = view.stride[0] == 0 && (kRank == 2 || view.dtype != kRealDType<Real>);
    if (view.size[0] == count && !slow) return;
    for (int64_t done = 0; done < count;) {
      const View<kRank> run = batch.run(first + done, count - done);
      gather(run, gathered_ + done * kFields);
      done += run.size[0];
    }
    if constexpr (kRank == 1) {
      view = dense_view(gathered_, kRealDType<Real>, count);
    } else {
      view = dense_view(gathered_, kRealDType<Real>, count, kFields);
    }
  }

  View<kRank> view;

 private:
  static void gather(const View<kRank>& run, Real* to) {
    if constexpr (kRank == 1) {
      read(run, 0, run.size[0], to);
    } else {
      read_records<kFields>(run, 0, run.size[0], to);
    }
  }

  alignas(64) Real gathered_[kChunkPairs * kFields];
};

template <class Metric, class Real = typename Metric::Real>
class Chunk {
 public:
  Chunk(const AlignedPairs& pairs, int64_t first, int count)
      : boxes1_(pairs.boxes1, first, count),
        boxes2_(pairs.boxes2, first, count),
        weight_(pairs.weight, first, count) {}

  WARPBOX_INLINE AlignedPair<Metric, Vector<Real>> lanes(int first) const {
    return {load_records<Metric::kCoordinates, Real>(boxes1_.view, first),
            load_records<Metric::kCoordinates, Real>(boxes2_.view, first),
            weight_.view ? load<Real>(weight_.view, first) : splat<Vector<Real>>(1)};
  }

 private:
  Window<Real, Metric::kCoordinates> boxes1_, boxes2_;
  Window<Real, 1> weight_;
};

// Calls `body(chunk, first, count)` for each chunk of `total` pairs.
template <class Body>
void for_each_chunk(Cpu cpu, int64_t total, const Body& body) {
  cpu.parallel_for(ceil_div(total, kChunkPairs), kChunksPerThread, [&](int64_t begin, int64_t end) {
    for (int64_t chunk = begin; chunk < end; ++chunk) {
      body(chunk, chunk * kChunkPairs, tile_extent(total, chunk * kChunkPairs, kChunkPairs));
    }
  });
}

template <class Metric>
void forward(Cpu cpu, const AlignedIou& job, const Metric& metric) {
  using Real = typename Metric::Real;
  const int64_t chunks = ceil_div(job.pairs.count(), kChunkPairs);
  Real only_sum = 0;
  Real* chunk_sums = job.sum && chunks > 1 ? cpu.workspace->allocate<Real>(chunks) : &only_sum;

  for_each_chunk(cpu, job.pairs.count(), [&](int64_t index, int64_t first, int count) {
    const Chunk<Metric> chunk(job.pairs, first, count);
    const Results<Real> terms(job.terms);
    Vector<Real> sum{};
    for (int pair = 0; pair < count; pair += kLanes<Real>) {
      const auto term = aligned_term(metric, job.pairs, chunk.lanes(pair));
      if (job.sum) {
        sum += keep_first(term, count - pair);
      } else {
        terms.store(first + pair, term, count - pair);
      }
    }
    if (job.sum) chunk_sums[index] = sum_lanes(sum);
  });

  if (job.sum) {
    double total = 0;
    for (int64_t chunk = 0; chunk < chunks; ++chunk) total += chunk_sums[chunk];
    *job.terms.at<Real>() = static_cast<Real>(total);
  }
}

// Where a chunk's gradients go. Those that are null are not wanted.
template <class Real>
struct Destinations {
  Real* boxes1;
  Real* boxes2;
  Real* weight;
};

template <class Metric, class Real = typename Metric::Real>
[[gnu::noinline]] void differentiate_chunk(const AlignedIouBackward& job, const Metric metric,
                                           int64_t first, int count, Destinations<Real> to) {
  const Chunk<Metric> chunk(job.pairs, first, count);
  const Window<Real, 1> grad_terms(job.grad_terms, first, count);
  for (int pair = 0; pair < count; pair += kLanes<Real>) {
    const auto grad = aligned_term_backward(metric, job.pairs, chunk.lanes(pair),
                                            load<Real>(grad_terms.view, pair));
    const int box = pair * Metric::kCoordinates;
    if (to.boxes1) store_records(to.boxes1 + box, grad.first, count - pair);
    if (to.boxes2) store_records(to.boxes2 + box, grad.second, count - pair);
    if (to.weight) store(to.weight + pair, grad.weight, count - pair);
  }
}

template <class Metric>
void backward_of_each(Cpu cpu, const AlignedIouBackward& job, const Metric& metric) {
  using Real = typename Metric::Real;
  for_each_chunk(cpu, job.pairs.count(), [&](int64_t /*chunk*/, int64_t first, int count) {
    const auto place = [&](const auto& grad) {
      return grad ? grad.template at<Real>(first) : nullptr;
    };
    differentiate_chunk(job, metric, first, count,
                        {place(job.grad_boxes1), place(job.grad_boxes2), place(job.grad_weight)});
  });
}

// With the pairs as a matrix that has a column for each item of the gradient, this sums the
// columns. A task takes a strip of columns and a part of the rows; parts are added up in order.
template <class Metric>
void backward_of_broadcast(Cpu cpu, const AlignedIouBackward& job, const Metric& metric) {
  using Real = typename Metric::Real;
  constexpr int64_t kEnoughTasks = 64;
  const MutableView<2> result = job.first_gradient();
  const int64_t columns = result.size[0];
  const int64_t fields = result.size[1];
  const int64_t rows = job.pairs.count() / columns;
  const int64_t strips = ceil_div(columns, kChunkPairs);
  const int chunk_rows = static_cast<int>(max<int64_t>(kChunkPairs / columns, 1));
  const int64_t part_rows =
      chunk_rows * max<int64_t>(ceil_div(rows * strips, kEnoughTasks * chunk_rows), 8);
  const int64_t parts = ceil_div(rows, part_rows);
  const int64_t size = columns * fields;
  Real* part_sums = parts == 1 ? result.at<Real>() : cpu.workspace->allocate<Real>(parts * size);

  cpu.parallel_for(parts * strips, 1, [&](int64_t begin, int64_t end) {
    alignas(64) Real grads[kChunkPairs * Metric::kCoordinates];
    double sums[kChunkPairs * Metric::kCoordinates];
    const Destinations<Real> to{job.grad_boxes1 ? grads : nullptr,
                                job.grad_boxes2 ? grads : nullptr,
                                job.grad_weight ? grads : nullptr};
    for (int64_t task = begin; task < end; ++task) {
      const int64_t part = task / strips;
      const int64_t column = task % strips * kChunkPairs;
      const int width = tile_extent(columns, column, kChunkPairs);
      const int64_t numbers = width * fields;
      const int64_t last_row = min(rows, (part + 1) * part_rows);
      std::fill_n(sums, numbers, 0.0);
      for (int64_t row = part * part_rows; row < last_row; row += chunk_rows) {
        const int height = tile_extent(last_row, row, chunk_rows);
        differentiate_chunk(job, metric, row * columns + column, height * width, to);
        for (const Real* line = grads; line < grads + height * numbers; line += numbers) {
          for (int64_t index = 0; index < numbers; ++index) sums[index] += line[index];
        }
      }
      Real* out = part_sums + part * size + column * fields;
      for (int64_t index = 0; index < numbers; ++index) out[index] = static_cast<Real>(sums[index]);
    }
  });

  for (int64_t index = 0; parts > 1 && index < size; ++index) {
    double total = 0;
    for (int64_t part = 0; part < parts; ++part) total += part_sums[part * size + index];
    result.at<Real>()[index] = static_cast<Real>(total);
  }
}

}  // namespace

void run(Cpu cpu, const AlignedIou& job) {
  visit_metric(job.pairs.options, [&](const auto& metric) { forward(cpu, job, metric); });
}

void run(Cpu cpu, const AlignedIouBackward& job) {
  visit_metric(job.pairs.options, [&](const auto& metric) {
    job.sums() ? backward_of_broadcast(cpu, job, metric) : backward_of_each(cpu, job, metric);
  });
}

}  // namespace warpbox
