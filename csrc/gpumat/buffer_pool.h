// Mats from the part of PyTorch's caching allocator that serves one stream.
#pragma once

#include <c10/macros/Export.h>

#include <cstdint>

#include "gpumat/mat.h"

namespace warpbox::gpumat {

// While usage is on, a new pool reserves `stack_count` blocks of `stack_size` bytes for its stream,
// so that its buffers need no call to the driver. The default is 5 blocks of 10 MiB.
C10_EXPORT void set_buffer_pool_usage(bool on);
C10_EXPORT void set_buffer_pool_config(OptionalDevice device, int64_t stack_size,
                                       int64_t stack_count);

// Buffers may be freed in any order, and outlive their pool.
class C10_EXPORT BufferPool {
 public:
  explicit BufferPool(const Stream& stream);

  GpuMat get_buffer(int64_t rows, int64_t cols, Type type) const;

 private:
  Stream stream_;
};

}  // namespace warpbox::gpumat
