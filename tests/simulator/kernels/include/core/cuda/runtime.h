// Stands in for csrc/core/cuda/runtime.h, so that a host compiler builds the shipped .cu files.
// It has the part of CUDA that they use. Inline PTX, CUB and tensor cores are not simulated.
//
// The build includes it first, so that shared headers take their branches for a GPU.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/grid.h"
#include "kernels/trace.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): CUDA's own names
#define __CUDACC__
#define __CUDA_ARCH__ 900
#define __global__
#define __host__
#define __device__
#define __forceinline__ __attribute__((always_inline)) inline
#define __launch_bounds__(...)
#define __align__(bytes) alignas(bytes)
#define __shared__ static  // Blocks run one after another.

using dim3 = simulator::Dim3;
using simulator::blockDim, simulator::blockIdx, simulator::gridDim, simulator::threadIdx;

inline void __syncthreads(int line = __builtin_LINE()) { simulator::sync_block(line); }

inline void __syncwarp(unsigned mask = ~0U) { simulator::meet(simulator::Meeting::kSync, mask); }

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  return static_cast<unsigned>(simulator::meet(simulator::Meeting::kBallot, mask, vote ? 1 : 0));
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

inline int __ffs(unsigned bits) { return __builtin_ffs(static_cast<int>(bits)); }

inline unsigned __vabsdiffu4(unsigned a, unsigned b) {
  unsigned differences = 0;
  for (unsigned mask = 0xFF; mask != 0; mask <<= 8) {
    differences |= (a & mask) > (b & mask) ? (a & mask) - (b & mask) : (b & mask) - (a & mask);
  }
  return differences;
}

inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += (a >> shift & 0xFF) * (b >> shift & 0xFF);
  return sum;
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source_lane) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  bits = simulator::meet(simulator::Meeting::kShuffle, mask, bits, source_lane & 31);
  std::memcpy(&value, &bits, sizeof(T));
  return value;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lane_mask) {
  return __shfl_sync(mask, value, static_cast<int>(threadIdx.x) ^ lane_mask);
}

namespace simulator {
template <class T, class Update>
[[gnu::no_sanitize("thread")]] T atomically(T* address, const Update& update) {
  static_assert(std::is_integral_v<T>, "floating-point atomics give different bits on each run");
  trace::atomic(address, sizeof(T));
  const T old = *address;
  *address = update(old);
  return old;
}
}  // namespace simulator

template <class T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  return simulator::atomically(address, [=](T old) { return old + value; });
}
template <class T>
T atomicMax(T* address, std::type_identity_t<T> value) {
  return simulator::atomically(address, [=](T old) { return old > value ? old : value; });
}
template <class T>
T atomicExch(T* address, std::type_identity_t<T> value) {
  return simulator::atomically(address, [=](T /*old*/) { return value; });
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace warpbox {

// As on a GPU, these ignore a NaN and take -0 as less than 0.
__forceinline__ float fminf(float a, float b) {
  return a < b || __builtin_isnan(b) || (a == b && __builtin_signbit(a)) ? a : b;
}
__forceinline__ float fmaxf(float a, float b) { return -fminf(-a, -b); }

template <class... Parameters>
void start_kernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared_bytes,
                  void* stream, Parameters... arguments) {
  // Copying the arguments is no access to global memory.
  const auto call = [=]() __attribute__((no_sanitize("thread"))) { kernel(arguments...); };
  const auto entry = [](const void* closure) { (*static_cast<decltype(&call)>(closure))(); };
  simulator::launch_grid(grid, block, shared_bytes, stream,
                         {&typeid(*kernel), entry, &call, sizeof(call)});
}

template <class T>
T* dynamic_shared() {
  return static_cast<T*>(simulator::dynamic_shared_memory());
}

[[noreturn]] inline void device_fail(const char* message) { simulator::fail_assert(message); }

}  // namespace warpbox
