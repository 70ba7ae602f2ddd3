// Runs a kernel on the host: block after block, and a block's threads as fibers that take turns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <typeinfo>

namespace simulator {

struct Dim3 {
  constexpr explicit Dim3(unsigned extent = 1) : x(extent) {}
  unsigned x;
};

extern Dim3 threadIdx, blockIdx, blockDim, gridDim;  // NOLINT(readability-identifier-naming)

struct Kernel {
  const std::type_info* signature;  // which names it in the log
  void (*entry)(const void* closure);
  const void* closure;  // the arguments, which a launch copies byte by byte
  size_t closure_bytes;
};

// Queues a kernel on a cudaStream_t. Throws std::runtime_error for a fault or a failed assert.
void launch_grid(Dim3 grid, Dim3 block, size_t shared_bytes, void* stream, const Kernel& kernel);

// The rest is for a kernel's threads.

void* dynamic_shared_memory();

// Every thread of the block must reach the barrier on this source line.
void sync_block(int line);

// Every lane in `mask` must come with the same kind and mask.
enum class Meeting : uint8_t { kSync, kBallot, kShuffle };
uint64_t meet(Meeting kind, unsigned mask, uint64_t value = 0, int source_lane = 0);

// Both abandon the kernel. An assert is the kernel's answer to bad input, and so is no fault.
[[noreturn]] void fail(const std::string& reason);
[[noreturn]] void fail_assert(const char* message);

}  // namespace simulator
