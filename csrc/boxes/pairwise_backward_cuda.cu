// Gradients of the pairwise matrix in CUDA. A box's gradient is the sum over its row or column.
// This is the general way, for what both_gradients_cuda.cu does not take.
//
// One kernel sums rows, and is launched again on the transposed job for the columns. A thread keeps
// one row's sums in registers, so the inner loop has no communication. With too few rows to fill
// the GPU, blocks also split the columns into parts, which a second launch adds up (like split-K in
// a matrix product). Matrices that share a broadcast set of rows are treated as one wide matrix.
#include <bit>
#include <cstdint>

#include "boxes/cuda_both_gradients.h"
#include "boxes/cuda_tile.h"
#include "boxes/jobs.h"
#include "core/cuda/launch.h"
#include "core/cuda/memory.h"
#include "core/cuda/reduce.h"
#include "core/tiles.h"

namespace warpbox {
namespace {

template <class Real>
constexpr int kTileCells = 16384 / sizeof(Real);

struct Tiling {
  int log_rows, log_columns;          // log2 of a tile's sides
  unsigned down, parts;               // how many blocks split the rows, and the columns
  int64_t across, tiles, part_tiles;  // tiles across one matrix, all that share the rows, one part
};

// Copies a tile of the incoming gradient, with adjacent threads on adjacent addresses whichever way
// round it is stored. The spare cell in each column of `tile` avoids bank conflicts.
template <class Real>
__device__ __forceinline__ void stage_tile(const View<3>& grad, int64_t corner, int height,
                                           int width, const Tiling& tiling, Real* tile) {
  const bool along_rows = grad.stride[2] <= grad.stride[1];
  const int log_line = along_rows ? tiling.log_columns : tiling.log_rows;
  const int cells = 1 << (tiling.log_rows + tiling.log_columns);
  for (int cell = thread_in_block(); cell < cells; cell += kBlockThreads) {
    const int line = cell >> log_line;
    const int step = cell - (line << log_line);
    const int row = along_rows ? line : step;
    const int column = along_rows ? step : line;
    if (row < height && column < width) {
      tile[column * ((1 << tiling.log_rows) + 1) + row] =
          load_result<Real>(grad, corner + row * grad.stride[1] + column * grad.stride[2]);
    }
  }
}

// `sums` is [parts, n, N, coordinates].
template <class Metric, class Real = typename Metric::Real>
WARPBOX_METRIC_KERNEL row_gradient_kernel(const PairwiseIouBackward job, const Metric metric,
                                          const Tiling tiling, Real* sums) {
  __shared__ SharedBoxes<Metric> column_boxes;
  __shared__ Real grad_tile[kTileCells<Real> + kBlockThreads];

  const View<3>& grad = job.grad_values.items;
  const int64_t sets = job.grad_boxes1.size[0];
  const int tile_rows = 1 << tiling.log_rows;
  const int tile_columns = 1 << tiling.log_columns;
  const int64_t part = blockIdx.x % tiling.parts;
  const int64_t set = blockIdx.x / tiling.parts / tiling.down;
  const int64_t first_row = int64_t{blockIdx.x / tiling.parts % tiling.down} * tile_rows;
  const int height = tile_extent(grad.size[1], first_row, tile_rows);
  const int row = thread_in_block() & (tile_rows - 1);  // modulo tile_rows, a power of two
  const int slice = thread_in_block() >> tiling.log_rows;
  const int slices = kBlockThreads >> tiling.log_rows;

  CoordinatesOf<Metric, Real> stored{};
  if (row < height) {
    stored = load_box<Metric>(job.boxes1, set, first_row + row);
  }
  const auto a = metric.prepare(stored);
  BoxOf<Metric, Real> grad_a{};

  const int64_t end = min(tiling.tiles, (part + 1) * tiling.part_tiles);
  for (int64_t tile = part * tiling.part_tiles; tile < end; ++tile) {
    const int64_t batch = tile / tiling.across * sets + set;
    const int64_t first = tile % tiling.across * tile_columns;
    const int width = tile_extent(grad.size[2], first, tile_columns);
    const int64_t corner =
        job.grad_values.offset(batch) + first_row * grad.stride[1] + first * grad.stride[2];
    column_boxes.prepare(metric, job.boxes2, batch, first, width);
    stage_tile(grad, corner, height, width, tiling, grad_tile);
    __syncthreads();
    for (int column = slice; row < height && column < width; column += slices) {
      const Real grad_value = grad_tile[column * (tile_rows + 1) + row];
      grad_a += metric.value_backward(a, column_boxes[column], grad_value).first;
    }
    __syncthreads();
  }

  auto grad_stored = metric.prepare_backward(stored, grad_a);
  WARPBOX_UNROLL
  for (int c = 0; c < Metric::kCoordinates; ++c) {
    grad_stored[c] = block_sum(grad_stored[c], tile_rows);
  }
  if (slice == 0 && row < height) {
    const int64_t box = (part * sets + set) * grad.size[1] + first_row + row;
    store_pack(sums + box * Metric::kCoordinates, grad_stored);
  }
}

// The exponent of the least power of two that holds `count` items, or `most` if that is less.
int log2_holding(int64_t count, int most) {
  return static_cast<int>(std::bit_width<uint64_t>(min<int64_t>(count, most) - 1));
}

template <class Metric>
void row_gradient(Cuda cuda, const PairwiseIouBackward& job, const Metric& metric) {
  using Real = typename Metric::Real;
  const auto [batches, rows, columns] = job.grad_values.items.size;
  const int64_t sets = job.grad_boxes1.size[0];
  // A warp's worth of rows, or more where there are too few columns to keep the threads busy.
  const int log_slices = log2_holding(ceil_div(columns, 16), kBlockThreads / kWarpSize);
  const int log_rows = log2_holding(rows, kBlockThreads >> log_slices);
  const int log_columns = log2_holding(columns, min(kBlockThreads, kTileCells<Real> >> log_rows));
  const int64_t down = ceil_div(rows, 1 << log_rows);
  const int64_t across = ceil_div(columns, 1 << log_columns);
  const int64_t tiles = batches / sets * across;

  constexpr int kTilesWorthASecondLaunch = 5;
  const int64_t wanted_parts = tiles < kTilesWorthASecondLaunch
                                   ? 1
                                   : ceil_div(int64_t{4} * cuda.multiprocessors, sets * down);
  const int64_t part_tiles = ceil_div(tiles, wanted_parts);
  const int64_t parts = ceil_div(tiles, part_tiles);

  Real* result = job.grad_boxes1.at<Real>();
  const int64_t size = sets * rows * Metric::kCoordinates;
  Real* sums = parts == 1 ? result : cuda.workspace->allocate<Real>(parts * size);
  launch(row_gradient_kernel<Metric>, sets * down * parts, kBlockThreads, 0, cuda.stream, job,
         metric,
         {log_rows, log_columns, static_cast<unsigned>(down), static_cast<unsigned>(parts), across,
          tiles, part_tiles},
         sums);
  if (parts > 1) sum_rows(cuda, sums, parts, size, result);
}

}  // namespace

void run(Cuda cuda, const PairwiseIouBackward& job) {
  if (try_both_gradients(cuda, job)) return;
  for (const PairwiseIouBackward& side : {job, job.transposed()}) {
    if (!side.grad_boxes1) continue;
    visit_metric(side.options, [&](const auto& metric) { row_gradient(cuda, side, metric); });
  }
}

}  // namespace warpbox
