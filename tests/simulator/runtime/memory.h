// Device memory is host memory, with a record of which GPU each block belongs to.
#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include "runtime/simulator.h"

namespace simulator {

struct Block {
  uintptr_t end = UINTPTR_MAX;
  cudaMemoryType type = cudaMemoryTypeUnregistered;  // pageable; cudaMemoryTypeHost is pinned
  int device = cudaInvalidDeviceId;

  bool on_host() const { return type == cudaMemoryTypeUnregistered || type == cudaMemoryTypeHost; }
};

Block block_at(uintptr_t address);

// It is a fault for `work` to use any memory but `device`'s own and managed memory.
void require_device_memory(const std::string& work, const Accesses& accesses, int device);

}  // namespace simulator
