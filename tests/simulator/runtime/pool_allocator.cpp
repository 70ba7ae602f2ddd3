// An allocator to plug into PyTorch, which behaves as RMM's pool does: freed memory goes at once to
// the next request on the stream that it was allocated for, and Tensor.record_stream does nothing.
#include <map>
#include <tuple>

#include "runtime/api.h"

namespace simulator {
namespace {

using FreeBlocks = std::multimap<std::tuple<size_t, int, cudaStream_t>, void*>;

}  // namespace

SIMULATOR_EXPORT void* simulator_pool_allocate(size_t bytes, int device, cudaStream_t stream) {
  void* data = nullptr;
  api([&] {
    if (const auto reused = immortal<FreeBlocks>().extract({bytes, device, stream})) {
      data = reused.mapped();
    } else {
      cudaMalloc(&data, bytes);
    }
  });
  return data;
}

SIMULATOR_EXPORT void simulator_pool_free(void* data, size_t bytes, int device,
                                          cudaStream_t stream) {
  api([&] { immortal<FreeBlocks>().emplace(std::tuple(bytes, device, stream), data); });
}

}  // namespace simulator
