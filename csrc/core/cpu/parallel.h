// PyTorch's intra-op threads, for kernels that do not include PyTorch (see adapter/parallel.cpp).
#pragma once

#include <cstdint>

namespace warpbox {

using RangeFunction = void (*)(const void* context, int64_t begin, int64_t end);

int thread_count();
void parallel_for(int64_t count, int64_t grain, RangeFunction function, const void* context);

// Calls `body(begin, end)` on ranges that cover [0, count), at most one to a thread and one for
// every `grain` items.
template <class Body>
void parallel_for(int64_t count, int64_t grain, const Body& body) {
  const RangeFunction call = [](const void* context, int64_t begin, int64_t end) {
    (*static_cast<const Body*>(context))(begin, end);
  };
  parallel_for(count, grain, call, &body);
}

}  // namespace warpbox
