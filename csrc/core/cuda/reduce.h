// Reductions whose order depends only on the launch configuration, so that every run gives the same
// bits.
#pragma once

#include <cstdint>

#include "core/cuda/launch.h"
#include "core/job.h"
#include "core/math.h"

namespace warpbox {

// A butterfly reduction by warp shuffles. The whole warp calls it, and all its lanes get the
// result.
template <class T>
__device__ __forceinline__ T warp_min(T value) {
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    value = min(value, __shfl_xor_sync(kWholeWarp, value, distance));
  }
  return value;
}

// Likewise, over the lanes that are equal modulo `width`, a power of two.
template <class Real>
__device__ __forceinline__ Real warp_sum(Real value, int width = 1) {
  for (int distance = kWarpSize / 2; distance >= width; distance /= 2) {
    value += __shfl_xor_sync(kWholeWarp, value, distance);
  }
  return value;
}

// Sums over the threads whose indices are equal modulo `width`, a power of two. All kBlockThreads
// threads call it, and the first `width` get the sums. It is static because AddressSanitizer
// guards the simulated shared memory of local templates only.
template <class Real>
static __device__ Real block_sum(Real value, int width) {
  __shared__ Real partial[kBlockThreads];
  value = warp_sum(value, width);
  const int thread = thread_in_block();
  partial[thread] = value;
  __syncthreads();
  if (thread < width) {
    const int step = width > kWarpSize ? width : kWarpSize;
    for (int other = thread + step; other < kBlockThreads; other += step) value += partial[other];
  }
  __syncthreads();
  return value;
}

// Adds up the rows of a dense [rows, columns] matrix: the second pass of a sum across blocks.
template <class Real>
void sum_rows(Cuda cuda, const Real* matrix, int64_t rows, int64_t columns, Real* sums);

}  // namespace warpbox
