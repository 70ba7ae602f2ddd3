// What the threads of a block do together, and how kernels check their indices.
#pragma once

#include <cstdint>

#include "assignment/jobs.h"
#include "core/cuda/launch.h"
#include "core/math.h"

namespace warpbox {

__device__ __forceinline__ int threads_in_block() { return static_cast<int>(blockDim.x); }

// Combines one value from each thread: by a butterfly of warp shuffles, and then through shared
// memory. T is a number, or has a `shuffled`. The whole block calls it, and gets the result.
// It is static because AddressSanitizer guards the simulated shared memory of local templates only.
template <class T, class Combine>
static __device__ __forceinline__ T block_reduce(T value, const Combine& combine) {
  __shared__ T of_warps[kBlockThreads / kWarpSize];
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    if constexpr (std::is_arithmetic_v<T>) {
      value = combine(value, __shfl_xor_sync(kWholeWarp, value, distance));
    } else {
      value = combine(value, value.shuffled(distance));
    }
  }
  if (thread_in_block() % kWarpSize == 0) of_warps[thread_in_block() / kWarpSize] = value;
  __syncthreads();
  value = of_warps[0];
  for (int warp = 1; warp < threads_in_block() / kWarpSize; ++warp) {
    value = combine(value, of_warps[warp]);
  }
  __syncthreads();
  return value;
}

template <class Real>
__device__ __forceinline__ Real block_max(Real value) {
  return block_reduce(value, [](Real a, Real b) { return max(a, b); });
}

__device__ __forceinline__ int64_t checked_label(const Detections& given, int64_t image,
                                                 int target) {
  const int64_t label = given.labels(image)[target];
  if (label >= given.classes()) device_fail("warpbox: target_labels must be less than C");
  return label;
}

}  // namespace warpbox
