// Watches every access of a kernel. Kernels are compiled with -fsanitize=thread, and the hooks that
// this inserts lead here instead of to ThreadSanitizer. The build with AddressSanitizer has none.
//
// A kernel's footprint is always gathered. With Settings::trace, each byte's history also finds
// races between threads, whatever their order, and each warp's memory sectors are counted.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/fiber.h"
#include "runtime/simulator.h"

namespace simulator::trace {

// How often a thread has synchronised.
struct Clock {
  uint32_t barriers = 0;
  uint32_t warp_syncs = 0;
};

void begin_kernel(const void* dynamic_shared, size_t bytes);
// Names the thread that runs from now on, or with null pointers the host.
void enter(const Fiber* fiber, const Clock* clock);
void atomic(const void* address, size_t bytes);
void end_block();
Outcome end_kernel();

}  // namespace simulator::trace
