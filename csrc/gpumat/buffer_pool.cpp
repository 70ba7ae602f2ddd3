#include "gpumat/buffer_pool.h"

#include <c10/core/Allocator.h>
#include <c10/core/StreamGuard.h>

#include <atomic>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "bridge/workspace.h"
#include "gpumat/errors.h"

namespace warpbox::gpumat {
namespace {

struct Config {
  int64_t stack_size = int64_t{10} << 20;
  int64_t stack_count = 5;
};

std::atomic<bool> reserving = false;
std::mutex configs_mutex;
std::unordered_map<c10::Device, Config> configs;

Config config_of(c10::Device device) {
  const std::scoped_lock lock(configs_mutex);
  return configs[device];
}

}  // namespace

void set_buffer_pool_usage(bool on) { reserving = on; }

void set_buffer_pool_config(OptionalDevice device, int64_t stack_size, int64_t stack_count) {
  constexpr int64_t kMostStacks = 1024;
  require(stack_size >= 0 && stack_count >= 0 && stack_count <= kMostStacks, "setBufferPoolConfig",
          "there must be 0 to ", kMostStacks, " stacks of 0 bytes or more, but got ", stack_count,
          " of ", stack_size);
  const std::scoped_lock lock(configs_mutex);
  configs[resolve_device(device)] = {stack_size, stack_count};
}

BufferPool::BufferPool(const Stream& stream) : stream_(stream) {
  if (!reserving) return;
  const Config config = config_of(stream.device());
  const c10::StreamGuard guard(stream.unwrap());
  // Once freed, they stay in the allocator's cache for this stream.
  std::vector<c10::DataPtr> blocks(config.stack_count);
  for (c10::DataPtr& block : blocks)
    block = allocator_of(stream.device())->allocate(config.stack_size);
}

GpuMat BufferPool::get_buffer(int64_t rows, int64_t cols, Type type) const {
  GpuMat buffer(stream_.device());
  buffer.create(rows, cols, type, stream_);
  return buffer;
}

}  // namespace warpbox::gpumat
