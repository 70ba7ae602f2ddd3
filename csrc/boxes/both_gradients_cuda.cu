// Both gradients of a large pairwise matrix in one pass, in CUDA.
//
// A block takes a tile, and each of its warps takes every eighth row of that. A thread keeps a few
// columns and their sums in registers (register tiling). The warp adds up a row by shuffles, whose
// cost those columns share. The tiles' sums are added by two more launches, with no atomics.
#include <cstdint>

#include "boxes/cuda_both_gradients.h"
#include "boxes/cuda_tile.h"
#include "core/cuda/reduce.h"
#include "core/tiles.h"

namespace warpbox {
namespace {

constexpr int kWarps = kBlockThreads / kWarpSize;
constexpr int kLeastSide = 256;

// As many as fit in the registers: CIoU's boxes have a field more.
template <class Metric>
constexpr int kColumnsOfThread = Metric::kFields > 5 ? 4 : 6;

struct Tiling {
  int rows;  // of one tile
  unsigned down, across;
};

// `row_sums` is [across, B, N, 4] and `column_sums` is [down, B, M, 4]. The incoming gradient's
// rows are dense.
template <class Metric>
WARPBOX_METRIC_KERNEL both_gradients_kernel(const PairwiseIouBackward job, const Metric metric,
                                            const Tiling tiling, float* row_sums,
                                            float* column_sums) {
  using Box = BoxOf<Metric, float>;
  constexpr int kThreadColumns = kColumnsOfThread<Metric>;
  constexpr int kTileColumns = kThreadColumns * kWarpSize;
  // Each holds its boxes at first. Once a box is in registers, its slot takes its gradient.
  __shared__ SharedBoxes<Metric> row_boxes;
  __shared__ SharedBoxes<Metric> column_boxes;

  const View<3>& grad = job.grad_values.items;
  const auto [batches, rows, columns] = grad.size;
  const int thread = thread_in_block();
  const int warp = thread / kWarpSize;
  const int lane = thread % kWarpSize;
  const int64_t batch = blockIdx.x / tiling.across / tiling.down;
  const int64_t down = blockIdx.x / tiling.across % tiling.down;
  const int64_t across = blockIdx.x % tiling.across;
  const int64_t first_row = down * tiling.rows;
  const int64_t first_column = across * kTileColumns;
  const int height = tile_extent(rows, first_row, tiling.rows);
  const int width = tile_extent(columns, first_column, kTileColumns);
  row_boxes.prepare(metric, job.boxes1, batch, first_row, height);
  column_boxes.prepare(metric, job.boxes2, batch, first_column, width);
  __syncthreads();

  // A spare column holds an all-zero box with a zero gradient, which adds nothing.
  Box b[kThreadColumns] = {};
  Box grad_b[kThreadColumns] = {};
  WARPBOX_UNROLL
  for (int k = 0; k < kThreadColumns; ++k) {
    if (k * kWarpSize + lane < width) b[k] = column_boxes[k * kWarpSize + lane];
  }

  const float* grad_row =
      grad.at<float>(job.grad_values.offset(batch), first_row + warp, first_column + lane);
  WARPBOX_DO_NOT_UNROLL
  for (int row = warp; row < height; row += kWarps, grad_row += kWarps * grad.stride[1]) {
    const Box a = row_boxes[row];
    Box grad_a{};
    WARPBOX_UNROLL
    for (int k = 0; k < kThreadColumns; ++k) {
      const float given = k * kWarpSize + lane < width ? grad_row[k * kWarpSize] : 0;
      const auto grads = metric.value_backward(a, b[k], given);
      grad_a += grads.first;
      grad_b[k] += grads.second;
    }
    WARPBOX_UNROLL
    for (int f = 0; f < Metric::kFields; ++f) grad_a[f] = warp_sum(grad_a[f]);
    __syncwarp();
    if (lane == 0) row_boxes.slots[row].box = grad_a;
  }

  // The warps add their columns' sums in turn.
  __syncthreads();
  for (int turn = 0; turn < kWarps; ++turn) {
    WARPBOX_UNROLL
    for (int k = 0; k < kThreadColumns; ++k) {
      if (warp != turn) break;
      Box& sum = column_boxes.slots[k * kWarpSize + lane].box;
      if (turn > 0) grad_b[k] += sum;
      sum = grad_b[k];
    }
    __syncthreads();
  }

  if (thread < height) {
    const int64_t row = first_row + thread;
    store_pack(
        row_sums + ((across * batches + batch) * rows + row) * 4,
        metric.prepare_backward(load_box<Metric>(job.boxes1, batch, row), row_boxes[thread]));
  }
  if (thread < width) {
    const int64_t column = first_column + thread;
    store_pack(
        column_sums + ((down * batches + batch) * columns + column) * 4,
        metric.prepare_backward(load_box<Metric>(job.boxes2, batch, column), column_boxes[thread]));
  }
}

template <class Metric>
void both_gradients(Cuda cuda, const PairwiseIouBackward& job, const Metric& metric) {
  const auto [batches, rows, columns] = job.grad_values.items.size;
  const int64_t across = ceil_div(columns, kColumnsOfThread<Metric> * kWarpSize);
  // Tall tiles spread the cost of adding up the columns, as long as enough blocks remain.
  int tile_rows = kBlockThreads;
  while (tile_rows > kWarpSize &&
         batches * across * ceil_div(rows, tile_rows) < int64_t{2} * cuda.multiprocessors) {
    tile_rows /= 2;
  }
  const int64_t down = ceil_div(rows, tile_rows);
  const int64_t row_numbers = batches * rows * 4;
  const int64_t column_numbers = batches * columns * 4;
  auto* row_sums = cuda.workspace->allocate<float>(across * row_numbers);
  auto* column_sums = cuda.workspace->allocate<float>(down * column_numbers);
  launch(both_gradients_kernel<Metric>, batches * down * across, kBlockThreads, 0, cuda.stream, job,
         metric, {tile_rows, static_cast<unsigned>(down), static_cast<unsigned>(across)}, row_sums,
         column_sums);
  sum_rows(cuda, row_sums, across, row_numbers, job.grad_boxes1.at<float>());
  sum_rows(cuda, column_sums, down, column_numbers, job.grad_boxes2.at<float>());
}

}  // namespace

bool try_both_gradients(Cuda cuda, const PairwiseIouBackward& job) {
  const View<3>& grad = job.grad_values.items;
  if (!job.grad_boxes1 || !job.grad_boxes2 || min(grad.size[1], grad.size[2]) < kLeastSide) {
    return false;
  }
  // Adjacent threads are to read adjacent gradients.
  const PairwiseIouBackward oriented = grad.stride[2] == 1 ? job : job.transposed();
  if (oriented.grad_values.items.stride[2] != 1) return false;
  bool done = false;
  visit_metric(oriented.options, [&]<class Metric>(const Metric& metric) {
    if constexpr (kIsLight<Metric>) {
      both_gradients(cuda, oriented, metric);
      done = true;
    }
  });
  return done;
}

}  // namespace warpbox
