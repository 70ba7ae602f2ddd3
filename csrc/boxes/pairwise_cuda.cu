// Compares every box of one set with every box of another, in CUDA.
//
// A block takes a tile of the matrix, and prepares its boxes once, in shared memory. Each thread
// keeps kWidth adjacent columns in registers and walks down the rows (register tiling). Where rows
// are short, a tile holds whole ones, so that a warp still writes adjacent addresses (coalescing).
#include <cstdint>

#include "boxes/cuda_tile.h"
#include "boxes/jobs.h"
#include "core/cuda/launch.h"
#include "core/cuda/memory.h"
#include "core/tiles.h"

namespace warpbox {
namespace {

struct Tiling {
  int rows, columns;  // of one tile
  unsigned down, across;
};

// A block's part of the matrix. Every thread constructs it, and a barrier must follow.
template <class Metric>
struct Tile {
  __device__ __forceinline__ Tile(const PairwiseIou& job, const Metric& metric,
                                  const Tiling& tiling, SharedBoxes<Metric>& row_boxes,
                                  SharedBoxes<Metric>& column_boxes) {
    const int64_t batch = blockIdx.x / tiling.across / tiling.down;
    const int64_t first_row = int64_t{blockIdx.x / tiling.across % tiling.down} * tiling.rows;
    const int64_t first_column = int64_t{blockIdx.x % tiling.across} * tiling.columns;
    height = tile_extent(job.values.size[1], first_row, tiling.rows);
    width = tile_extent(job.values.size[2], first_column, tiling.columns);
    corner = batch * job.values.stride[0] + first_row * job.values.stride[1] + first_column;
    row_boxes.prepare(metric, job.boxes1, batch, first_row, height);
    column_boxes.prepare(metric, job.boxes2, batch, first_column, width);
  }

  int height, width;
  int64_t corner;  // its first cell's offset in the result
};

template <class Metric, int kWidth>
WARPBOX_METRIC_KERNEL pairwise_kernel(const PairwiseIou job, const Metric metric,
                                      const Tiling tiling) {
  using Real = typename Metric::Real;
  __shared__ SharedBoxes<Metric> row_boxes;
  __shared__ SharedBoxes<Metric> column_boxes;
  const Tile<Metric> tile(job, metric, tiling, row_boxes, column_boxes);
  __syncthreads();

  const int threads_per_row = tile.width / kWidth;
  const int row_step = kBlockThreads / threads_per_row;
  const int column = thread_in_block() % threads_per_row * kWidth;
  int row = thread_in_block() / threads_per_row;
  if (row >= row_step) return;

  BoxOf<Metric, Real> b[kWidth];
  WARPBOX_UNROLL
  for (int k = 0; k < kWidth; ++k) b[k] = column_boxes[column + k];
  for (; row < tile.height; row += row_step) {
    const auto a = row_boxes[row];
    Array<Real, kWidth> values;
    WARPBOX_UNROLL
    for (int k = 0; k < kWidth; ++k) values[k] = metric.value(a, b[k]);
    store_results(job.values, tile.corner + row * job.values.stride[1] + column, values);
  }
}

// For a metric that is costly but can tell cheaply that a pair's value is 0. One costly pair would
// hold up a whole warp. So the warp queues those, and computes 32 at a time (stream compaction).
template <class Metric>
WARPBOX_METRIC_KERNEL compacting_kernel(const PairwiseIou job, const Metric metric,
                                        const Tiling tiling) {
  using Real = typename Metric::Real;
  __shared__ SharedBoxes<Metric> row_boxes;
  __shared__ SharedBoxes<Metric> column_boxes;
  __shared__ int queues[kBlockThreads / kWarpSize][2 * kWarpSize];
  const Tile<Metric> tile(job, metric, tiling, row_boxes, column_boxes);
  __syncthreads();

  const auto store = [&](int row, int column, Real value) {
    store_results(job.values, tile.corner + row * job.values.stride[1] + column,
                  Array<Real, 1>{value});
  };
  const int lane = thread_in_block() % kWarpSize;
  const int row_step = kBlockThreads / tile.width;
  const int own_row = thread_in_block() / tile.width;
  const int column = thread_in_block() % tile.width;
  const auto b = column_boxes[column];
  int* queue = queues[thread_in_block() / kWarpSize];
  int queued = 0;
  for (int first = 0; first < tile.height || queued > 0; first += row_step) {
    const int row = first + own_row;
    const bool exists = own_row < row_step && row < tile.height;
    const bool costly = exists && !metric.is_zero(row_boxes[row], b);
    if (exists && !costly) store(row, column, 0);
    const unsigned votes = __ballot_sync(kWholeWarp, costly);
    if (costly) queue[queued + __popc(votes & ((1U << lane) - 1))] = row * kBlockThreads + column;
    queued += __popc(votes);
    if (queued < kWarpSize && first < tile.height) continue;

    const int count = min(queued, int{kWarpSize});
    queued -= count;
    __syncwarp();
    if (lane < count) {
      const int its_row = queue[queued + lane] / kBlockThreads;
      const int its_column = queue[queued + lane] % kBlockThreads;
      store(its_row, its_column, metric.value(row_boxes[its_row], column_boxes[its_column]));
    }
    __syncwarp();
  }
}

template <class Metric>
auto kernel_for(int64_t columns) {
  using Box = BoxOf<Metric, typename Metric::Real>;
  if constexpr (requires(Metric metric, Box box) { metric.is_zero(box, box); }) {
    return compacting_kernel<Metric>;
  } else {
    constexpr int kWide = 16 / sizeof(typename Metric::Real);
    return columns % kWide == 0 ? pairwise_kernel<Metric, kWide> : pairwise_kernel<Metric, 1>;
  }
}

template <class Metric>
void forward(Cuda cuda, const PairwiseIou& job, const Metric& metric) {
  const auto [batches, rows, columns] = job.values.size;
  const auto tile_columns = static_cast<int>(min<int64_t>(columns, kBlockThreads));
  const int64_t across = ceil_div(columns, tile_columns);
  // Tall tiles spread the cost of preparing the columns, as long as enough blocks remain.
  int tile_rows = kBlockThreads;
  while (tile_rows * tile_columns > 8 * kBlockThreads &&
         batches * across * ceil_div(rows, tile_rows) < int64_t{8} * cuda.multiprocessors) {
    tile_rows /= 2;
  }
  const int64_t down = ceil_div(rows, tile_rows);
  launch(kernel_for<Metric>(columns), batches * down * across, kBlockThreads, 0, cuda.stream, job,
         metric,
         {tile_rows, tile_columns, static_cast<unsigned>(down), static_cast<unsigned>(across)});
}

}  // namespace

void run(Cuda cuda, const PairwiseIou& job) {
  visit_metric(job.options, [&](const auto& metric) { forward(cuda, job, metric); });
}

}  // namespace warpbox
