// Compares each box with its counterpart on the CPU, for aligned values, losses and their
// gradients. Threads take chunks of pairs, and each SIMD lane takes one pair at a time.
#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "boxes/aligned.h"
#include "boxes/cpu_result.h"
#include "boxes/jobs.h"
#include "core/cpu/read.h"
#include "core/tiles.h"

namespace warpbox {
namespace {

// Each chunk has a sum of its own, so the total does not depend on the number of threads.
constexpr int kChunkPairs = 1024;
constexpr int kChunksPerThread = 4;

// A chunk of a batch of boxes (or of numbers, if kFields is 1), ready to load as vectors. Items of
// another dtype or layout are copied first, so that the inner loops have no cases to tell apart.
template <class Real, int kFields, int kRank = (kFields == 1 ? 1 : 2)>
class Window {
 public:
  [[gnu::noinline]] Window(const Batch<kRank>& batch, int64_t first, int count) {
    if (!batch) return;
    View<kRank> part = batch.evenly_spaced(first, count);
    const bool loadable = kRank == 1 || (part.stride[0] == kFields && part.stride[kRank - 1] == 1);
    if (loadable && part.size[0] == count && part.dtype == kRealDType<Real>) {
      data_ = part.template at<Real>();
      stride_ = part.stride[0];
      return;
    }
    for (int64_t done = 0; done < count; done += part.size[0]) {
      part = batch.evenly_spaced(first + done, count - done);
      if constexpr (kRank == 1) {
        read(part, 0, part.size[0], copy_ + done);
      } else {
        read_records<kFields>(part, 0, part.size[0], copy_ + done * kFields);
      }
    }
    data_ = copy_;
  }

  WARPBOX_INLINE auto lanes(int first, int count) const {
    if constexpr (kRank == 1) {
      return data_ ? load_strided(data_ + first * stride_, stride_, count) : splat<Vector<Real>>(1);
    } else {
      return count >= kLanes<Real> ? load_records<kFields>(data_ + first * kFields, kLanes<Real>)
                                   : load_records<kFields>(data_ + first * kFields, count);
    }
  }

 private:
  const Real* data_ = nullptr;  // An absent weight is 1.
  int64_t stride_ = kFields;
  alignas(64) Real copy_[kChunkPairs * kFields];
};

template <class Metric, class Real = typename Metric::Real>
class Chunk {
 public:
  Chunk(const AlignedPairs& pairs, int64_t first, int count)
      : boxes1_(pairs.boxes1, first, count),
        boxes2_(pairs.boxes2, first, count),
        weight_(pairs.weight, first, count) {}

  WARPBOX_INLINE AlignedPair<Metric, Vector<Real>> lanes(int first, int count) const {
    return {boxes1_.lanes(first, count), boxes2_.lanes(first, count), weight_.lanes(first, count)};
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
    const MutableView<1> terms = job.terms;
    Vector<Real> sum{};
    for (int pair = 0; pair < count; pair += kLanes<Real>) {
      const auto term = aligned_term(metric, job.pairs, chunk.lanes(pair, count - pair));
      if (job.sum) {
        sum += keep_first(term, count - pair);
      } else {
        store_results(terms, first + pair, term, count - pair);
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
  const auto gradients = [&](int pair) WARPBOX_INLINE_LAMBDA {
    return aligned_term_backward(metric, job.pairs, chunk.lanes(pair, count - pair),
                                 grad_terms.lanes(pair, count - pair));
  };
  // Training usually wants one gradient. In a loop of its own, the compiler drops the others.
  if (std::is_same_v<Real, float> && !to.boxes2 && !to.weight) {
    for (int pair = 0; pair < count; pair += kLanes<Real>) {
      store_records(to.boxes1 + pair * Metric::kCoordinates, gradients(pair).first, count - pair);
    }
    return;
  }
  for (int pair = 0; pair < count; pair += kLanes<Real>) {
    const auto grad = gradients(pair);
    const int box = pair * Metric::kCoordinates;
    if (to.boxes1) store_records(to.boxes1 + box, grad.first, count - pair);
    if (to.boxes2) store_records(to.boxes2 + box, grad.second, count - pair);
    if (to.weight) store(to.weight + pair, grad.weight, count - pair);
  }
}

template <class Metric, class Real = typename Metric::Real>
void backward_of_each(Cpu cpu, const AlignedIouBackward& job, const Metric& metric) {
  for_each_chunk(cpu, job.pairs.count(), [&](int64_t /*chunk*/, int64_t first, int count) {
    const auto place = [&](MutableView<2> grad) { return grad ? grad.at<Real>(first) : nullptr; };
    differentiate_chunk(job, metric, first, count,
                        {place(job.grad_boxes1), place(job.grad_boxes2), place(job.grad_weight)});
  });
}

// The gradient of a broadcast operand, each of whose items is in many pairs. Laid out as a matrix
// with a column for each item, the pairs' gradients are summed down the columns. A task takes a
// strip of columns and a part of the rows, and the parts are then added in order.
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
    if (job.sums()) return backward_of_broadcast(cpu, job, metric);
    backward_of_each(cpu, job, metric);
  });
}

}  // namespace warpbox
