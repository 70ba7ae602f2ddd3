#include "core/cuda/reduce.h"

#include <bit>
#include <cstdint>

#include "core/cuda/launch.h"
#include "core/math.h"
#include "core/tiles.h"

namespace warpbox {
namespace {

// A block takes `width` columns, and its threads share out the rows.
template <class Real>
WARPBOX_KERNEL sum_rows_kernel(const Real* matrix, int64_t rows, int64_t columns, int width,
                               Real* sums) {
  const int thread = thread_in_block();
  const int64_t column = int64_t{blockIdx.x} * width + thread % width;
  Real sum = 0;
  if (column < columns) {
    for (int64_t row = thread / width; row < rows; row += kBlockThreads / width) {
      sum += matrix[row * columns + column];
    }
  }
  sum = block_sum(sum, width);
  if (thread < width && column < columns) sums[column] = sum;
}

}  // namespace

template <class Real>
void sum_rows(Cuda cuda, const Real* matrix, int64_t rows, int64_t columns, Real* sums) {
  const int width = static_cast<int>(std::bit_ceil<uint64_t>(min<int64_t>(columns, kWarpSize)));
  launch(sum_rows_kernel<Real>, ceil_div(columns, width), kBlockThreads, 0, cuda.stream, matrix,
         rows, columns, width, sums);
}

template void sum_rows(Cuda, const float*, int64_t, int64_t, float*);
template void sum_rows(Cuda, const double*, int64_t, int64_t, double*);

}  // namespace warpbox
