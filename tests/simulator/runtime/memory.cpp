#include "runtime/memory.h"

#include <cstdlib>
#include <cstring>
#include <map>

#include "runtime/api.h"
#include "runtime/devices.h"
#include "runtime/graphs.h"
#include "runtime/streams.h"

namespace simulator {
namespace {

constexpr size_t kAlignment = 512;
// Larger blocks are left untouched, so that a test can use a few bytes of gigabytes.
constexpr size_t kMostPoisonedBytes = size_t{64} << 20;

std::map<uintptr_t, Block>& blocks() { return immortal<std::map<uintptr_t, Block>>(); }

size_t free_bytes(int device) {
  size_t bytes = kDeviceBytes;
  for (const auto& [begin, block] : blocks()) {
    if (block.type == cudaMemoryTypeDevice && block.device == device) bytes -= block.end - begin;
  }
  return bytes;
}

// From malloc, so that AddressSanitizer guards both ends.
cudaError_t allocate(const char* call, void** data, size_t bytes, cudaMemoryType type) {
  return api([&] {
    refuse_during_capture(call);
    *data = nullptr;
    if (bytes == 0) return;
    if (bytes > free_bytes(current_device()) || posix_memalign(data, kAlignment, bytes) != 0) {
      throw Error(cudaErrorMemoryAllocation, "out of memory");
    }
    poison(*data, bytes);
    const auto begin = reinterpret_cast<uintptr_t>(*data);
    blocks()[begin] = {begin + bytes, type, current_device()};
  });
}

// As on a GPU, this waits for all work that could use the memory.
cudaError_t release(const char* call, void* data) {
  return api([&] {
    if (data == nullptr) return;
    refuse_during_capture(call);
    const auto found = blocks().find(reinterpret_cast<uintptr_t>(data));
    if (found == blocks().end()) fault(cudaErrorInvalidValue, "freeing what CUDA did not allocate");
    for (int device = 0; device < kDevices; ++device) {
      if (found->second.type != cudaMemoryTypeDevice || found->second.device == device) {
        finish_device(device);
      }
    }
    blocks().erase(found);
    std::free(data);
  });
}

}  // namespace

void poison(void* data, size_t bytes) {
  if (bytes <= kMostPoisonedBytes) std::memset(data, 0xFF, bytes);
}

Block block_at(uintptr_t address) {
  const auto after = blocks().upper_bound(address);
  if (after == blocks().begin()) return {};
  const Block& block = std::prev(after)->second;
  return address < block.end ? block : Block{};
}

void require_device_memory(const std::string& work, const Accesses& accesses, int device) {
  for (const Access& access : accesses) {
    const Block block = block_at(access.begin);
    if (block.on_host() || access.end > block.end) {
      fault(cudaErrorIllegalAddress, "a host pointer, or freed memory, in " + work);
    }
    if (block.type == cudaMemoryTypeDevice && block.device != device) {
      fault(cudaErrorIllegalAddress, "the wrong device: " + work + " on cuda:" +
                                         std::to_string(device) + " uses another GPU's memory");
    }
  }
}

SIMULATOR_EXPORT cudaError_t cudaMalloc(void** data, size_t bytes) {
  return allocate("cudaMalloc", data, bytes, cudaMemoryTypeDevice);
}
SIMULATOR_EXPORT cudaError_t cudaMallocManaged(void** data, size_t bytes, unsigned /*flags*/) {
  return allocate("cudaMallocManaged", data, bytes, cudaMemoryTypeManaged);
}
SIMULATOR_EXPORT cudaError_t cudaHostAlloc(void** data, size_t bytes, unsigned /*flags*/) {
  return allocate("cudaHostAlloc", data, bytes, cudaMemoryTypeHost);
}
SIMULATOR_EXPORT cudaError_t cudaFree(void* data) { return release("cudaFree", data); }
SIMULATOR_EXPORT cudaError_t cudaFreeHost(void* data) { return release("cudaFreeHost", data); }

SIMULATOR_EXPORT cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return api([&] {
    *free = free_bytes(current_device());
    *total = kDeviceBytes;
  });
}

SIMULATOR_EXPORT cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes,
                                                      const void* address) {
  return api([&] {
    const Block block = block_at(reinterpret_cast<uintptr_t>(address));
    *attributes = {};
    attributes->type = block.type;
    attributes->device = block.device;
  });
}

}  // namespace simulator
