// Runs a kernel on the host: block after block, and a block's threads as fibers that take turns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace emulator {

struct Dim3 {
  constexpr explicit Dim3(unsigned extent = 1) : x(extent) {}
  unsigned x;
};

extern Dim3 threadIdx, blockIdx, blockDim, gridDim;  // NOLINT(readability-identifier-naming)

// The order in which blocks run, and in which threads take their turns.
enum class Order : uint8_t { kForward, kReverse, kShuffled };
void set_order(Order order);

struct Kernel {
  void (*entry)(const void* closure);
  const void* closure;
};

// Throws std::runtime_error for a fault in the kernel.
void run_grid(Dim3 grid, Dim3 block, size_t shared_bytes, Kernel kernel);

// The rest is for a kernel's threads.

void* dynamic_shared_memory();

// Every thread of the block must reach the barrier on this source line.
void sync_block(int line);

// Every lane in `mask` must come with the same kind and mask.
enum class Meeting : uint8_t { kSync, kBallot, kShuffle };
uint64_t meet(Meeting kind, unsigned mask, uint64_t value = 0, int source_lane = 0);

// Abandons the kernel.
[[noreturn]] void fail(const std::string& reason);

}  // namespace emulator
