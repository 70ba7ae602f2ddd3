// What the simulated runtime offers to the code that runs on it: warpbox's kernels, and the
// stand-ins for PyTorch's. See docs/testing.md.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace simulator {

// A use of the bytes from `begin` to just before `end`.
struct Access {
  uintptr_t begin, end;
  bool writes;

  auto operator<=>(const Access&) const = default;
  bool overlaps(const Access& other) const { return begin < other.end && other.begin < end; }
};
using Accesses = std::vector<Access>;

// Global memory traffic in one direction. A request is one instruction of one warp.
struct Traffic {
  int64_t requests = 0;
  int64_t sectors = 0;  // of 32 bytes
  int64_t bytes = 0;    // that the lanes asked for, each counted once in a request
};

// What a piece of work did. Only a traced kernel has traffic.
struct Outcome {
  Accesses accesses;
  Traffic loads = {}, stores = {};
};

enum class Kind : uint8_t { kKernel, kAten, kProduct, kCopy, kMemset, kRecord, kWait, kSync };

// One operation on a stream. A graph keeps it, and runs it again at each replay.
struct Work {
  Kind kind;
  std::string name;
  std::function<Outcome()> run;
};

// Queues work on a cudaStream_t. Throws std::runtime_error for a fault.
void submit(void* stream, const Work& work);
bool is_capturing(void* stream);

// Throws, and also notes the fault, so that a caller who swallows the error cannot hide it.
[[noreturn]] void fault(const std::string& reason);

// Fills new memory with NaNs and -1s, so that reading it before writing shows.
void poison(void* data, size_t bytes);

// The order in which blocks run, and in which threads take their turns.
enum class Order : uint8_t { kForward, kReverse, kShuffled };

struct Settings {
  Order order;
  bool trace;  // whether to look for races between threads, and to count traffic
};
Settings& settings();

}  // namespace simulator
#pragma GCC visibility pop
