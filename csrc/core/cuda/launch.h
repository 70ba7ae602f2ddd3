// The one way in which a kernel starts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "core/cuda/runtime.h"

namespace warpbox {

constexpr int kWarpSize = 32;
constexpr unsigned kWholeWarp = 0xFFFFFFFFU;
constexpr int kBlockThreads = 256;
constexpr int kLeastResidentBlocks = 2;

// Declares a kernel for blocks of up to kBlockThreads. Naming a least number of resident blocks
// gives it up to 128 registers; left to itself, the assembler spills to reach a round number.
#define WARPBOX_KERNEL __global__ void __launch_bounds__(kBlockThreads, kLeastResidentBlocks)

// Grids and blocks have one dimension: the others stop at 65,535, which real inputs exceed.
// An empty grid does nothing.
template <class... Parameters>
void launch(void (*kernel)(Parameters...), int64_t grid, int block, size_t shared_bytes,
            void* stream, std::type_identity_t<Parameters>... arguments) {
  const auto check = [](const char* what, int64_t value, int64_t least, int64_t most) {
    if (value >= least && value <= most) return;
    throw std::length_error("warpbox: a CUDA kernel takes " + std::to_string(least) + " to " +
                            std::to_string(most) + " " + what + ", but this input needs " +
                            std::to_string(value));
  };
  check("blocks", grid, 0, INT32_MAX);
  check("threads in a block", block, 1, 1024);
  check("bytes of shared memory", static_cast<int64_t>(shared_bytes), 0, int64_t{48} * 1024);
  if (grid == 0) return;
  start_kernel<Parameters...>(kernel, dim3(static_cast<unsigned>(grid)), dim3(block), shared_bytes,
                              stream, arguments...);
}

__device__ __forceinline__ int thread_in_block() { return static_cast<int>(threadIdx.x); }
__device__ __forceinline__ int64_t thread_in_grid() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}
__device__ __forceinline__ int64_t threads_in_grid() { return int64_t{gridDim.x} * blockDim.x; }

}  // namespace warpbox
