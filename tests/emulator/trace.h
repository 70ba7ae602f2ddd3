// The access trace. Its build compiles kernels with -fsanitize=thread and links the hooks that this
// inserts to trace.cpp, which finds races whatever the thread order, and counts memory sectors.
// In the other builds nothing calls those hooks.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fiber.h"

namespace emulator::trace {

// How often a thread has synchronised.
struct Clock {
  uint32_t barriers = 0;
  uint32_t warp_syncs = 0;
};

// Global memory traffic in one direction. A request is one instruction of one warp.
struct Traffic {
  int64_t requests = 0;
  int64_t sectors = 0;  // of 32 bytes
  int64_t bytes = 0;    // that the lanes asked for, each counted once in a request
};

struct Totals {
  Traffic loads, stores;
  int64_t kernels = 0;
  int64_t blocks = 0;
};

void begin_kernel(const void* dynamic_shared, size_t bytes);
// Names the thread that runs from now on, or with null pointers the host.
void enter(const Fiber* fiber, const Clock* clock);
void atomic(const void* address, size_t bytes);
void end_block();

// The totals since the last call.
Totals take_totals();

}  // namespace emulator::trace
