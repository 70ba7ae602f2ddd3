// All that kernels need from the CUDA runtime. The tests' simulator replaces this one header.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <stdexcept>
#include <string>

namespace warpbox {

template <class... Parameters>
void start_kernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared_bytes,
                  void* stream, Parameters... arguments) {
  kernel<<<grid, block, shared_bytes, static_cast<cudaStream_t>(stream)>>>(arguments...);
  if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess) {
    throw std::runtime_error(std::string("warpbox: CUDA error: ") + cudaGetErrorString(status));
  }
}

// The block's `shared_bytes` of shared memory, aligned to 16 bytes.
template <class T>
__device__ T* dynamic_shared() {
  extern __shared__ __align__(16) unsigned char dynamic_shared_bytes[];
  return reinterpret_cast<T*>(dynamic_shared_bytes);
}

// A device-side assert, whether or not NDEBUG is defined.
__device__ inline void device_fail([[maybe_unused]] const char* message) {
#ifdef __CUDA_ARCH__
  __assert_fail(message, __FILE__, __LINE__, "warpbox");
#endif
}

}  // namespace warpbox
