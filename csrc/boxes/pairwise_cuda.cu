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

template <class Metric, int kWidth>
WARPBOX_METRIC_KERNEL pairwise_kernel(const PairwiseIou job, const Metric metric,
                                      const Tiling tiling) {
  using Real = typename Metric::Real;
  __shared__ SharedBoxes<Metric> row_boxes;
  __shared__ SharedBoxes<Metric> column_boxes;

  const int64_t batch = blockIdx.x / tiling.across / tiling.down;
  const int64_t first_row = int64_t{blockIdx.x / tiling.across % tiling.down} * tiling.rows;
  const int64_t first_column = int64_t{blockIdx.x % tiling.across} * tiling.columns;
  const int height = tile_extent(job.values.size[1], first_row, tiling.rows);
  const int width = tile_extent(job.values.size[2], first_column, tiling.columns);
  row_boxes.prepare(metric, job.boxes1, batch, first_row, height);
  column_boxes.prepare(metric, job.boxes2, batch, first_column, width);
  __syncthreads();

  const int threads_per_row = width / kWidth;
  const int row_step = kBlockThreads / threads_per_row;
  const int column = thread_in_block() % threads_per_row * kWidth;
  int row = thread_in_block() / threads_per_row;
  if (row >= row_step) return;

  const int64_t corner =
      batch * job.values.stride[0] + first_row * job.values.stride[1] + first_column;
  BoxOf<Metric, Real> b[kWidth];
  WARPBOX_UNROLL
  for (int k = 0; k < kWidth; ++k) b[k] = column_boxes[column + k];
  for (; row < height; row += row_step) {
    const auto a = row_boxes[row];
    Array<Real, kWidth> values;
    WARPBOX_UNROLL
    for (int k = 0; k < kWidth; ++k) values[k] = metric.value(a, b[k]);
    store_results(job.values, corner + row * job.values.stride[1] + column, values);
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

  constexpr int kWide = 16 / sizeof(typename Metric::Real);
  launch(columns % kWide == 0 ? pairwise_kernel<Metric, kWide> : pairwise_kernel<Metric, 1>,
         batches * down * across, kBlockThreads, 0, cuda.stream, job, metric,
         {tile_rows, tile_columns, static_cast<unsigned>(down), static_cast<unsigned>(across)});
}

}  // namespace

void run(Cuda cuda, const PairwiseIou& job) {
  visit_metric(job.options, [&](const auto& metric) { forward(cuda, job, metric); });
}

}  // namespace warpbox
