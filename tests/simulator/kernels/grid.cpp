#include "kernels/grid.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <random>
#include <stdexcept>
#include <utility>
#include <vector>

#include "kernels/fiber.h"
#include "kernels/trace.h"
#include "runtime/simulator.h"

namespace simulator {

Dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr int kWarpSize = 32;

enum class State : uint8_t { kReady, kAtBarrier, kInMeeting, kDone };

struct Thread {
  State state = State::kReady;
  std::unique_ptr<Fiber> fiber;  // only while it has begun and not finished
  int barrier_line = 0;
  trace::Clock clock;
  Meeting kind = Meeting::kSync;
  unsigned mask = 0;
  int source_lane = 0;
  uint64_t value = 0;
  uint64_t result = 0;
};

Kernel current_kernel;
std::vector<Thread> threads;
std::vector<std::unique_ptr<Fiber>> idle_fibers;
std::vector<char> dynamic_shared;
std::string failure;
const char* failed_assert = nullptr;

Thread& current() { return threads[threadIdx.x]; }

void wait(State state) {
  current().state = state;
  current().fiber->suspend();
}

void run_thread() {
  current_kernel.entry(current_kernel.closure);
  current().state = State::kDone;
}

std::vector<unsigned> in_order(unsigned count, unsigned seed) {
  std::vector<unsigned> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  const Order order = settings().order;
  if (order == Order::kReverse) std::ranges::reverse(indices);
  if (order == Order::kShuffled) std::ranges::shuffle(indices, std::minstd_rand(seed + 1));
  return indices;
}

[[noreturn]] void raise(const std::string& reason) {
  fault(reason + " (block " + std::to_string(blockIdx.x) + ", thread " +
        std::to_string(threadIdx.x) + ")");
}

void take_turn(unsigned index) {
  threadIdx.x = index;
  Thread& thread = current();
  if (!thread.fiber) {
    if (idle_fibers.empty()) idle_fibers.push_back(std::make_unique<Fiber>(run_thread));
    thread.fiber = std::move(idle_fibers.back());
    idle_fibers.pop_back();
  }
  trace::enter(thread.fiber.get(), &thread.clock);
  thread.fiber->resume();
  trace::enter(nullptr, nullptr);
  if (!failure.empty()) raise(std::exchange(failure, {}));
  if (failed_assert != nullptr) {
    throw std::runtime_error(std::string("device-side assert: ") +
                             std::exchange(failed_assert, {}));
  }
  if (thread.state == State::kDone) idle_fibers.push_back(std::move(thread.fiber));
}

// Called when no thread can run. Returns whether they have all finished.
bool finish_or_pass_barrier() {
  const Thread& first = threads.front();
  for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) {
    if (current().state == State::kInMeeting) raise("wrong warp mask: a lane in it never came");
  }
  for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) {
    if (current().state != first.state || current().barrier_line != first.barrier_line) {
      raise("divergent barrier");
    }
  }
  if (first.state == State::kDone) return true;
  for (Thread& thread : threads) {
    thread.state = State::kReady;
    ++thread.clock.barriers;
  }
  return false;
}

void run_block() {
  threads.clear();
  threads.resize(blockDim.x);
  std::ranges::fill(dynamic_shared, '\xFF');
  const std::vector<unsigned> turns = in_order(blockDim.x, blockIdx.x);
  for (bool finished = false; !finished;) {
    bool ran = false;
    for (const unsigned index : turns) {
      if (threads[index].state != State::kReady) continue;
      take_turn(index);
      ran = true;
    }
    finished = !ran && finish_or_pass_barrier();
  }
  trace::end_block();
}

// The runtime's lock keeps to one kernel at a time.
Outcome run_grid(Dim3 grid, Dim3 block, size_t shared_bytes, const Kernel& kernel) {
  gridDim = grid;
  blockDim = block;
  current_kernel = kernel;
  dynamic_shared = std::vector<char>(shared_bytes);
  trace::begin_kernel(dynamic_shared.data(), shared_bytes);
  for (const unsigned index : in_order(grid.x, 0)) {
    blockIdx.x = index;
    run_block();
  }
  return trace::end_kernel();
}

std::string readable(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  return name.get();
}

}  // namespace

void launch_grid(Dim3 grid, Dim3 block, size_t shared_bytes, void* stream, const Kernel& kernel) {
  const auto* first = static_cast<const char*>(kernel.closure);
  const auto run = [=, arguments = std::vector(first, first + kernel.closure_bytes)] {
    Kernel kept = kernel;
    kept.closure = arguments.data();
    return run_grid(grid, block, shared_bytes, kept);
  };
  submit(stream, {Kind::kKernel, readable(*kernel.signature), run});
}

void* dynamic_shared_memory() { return dynamic_shared.data(); }

void sync_block(int line) {
  current().barrier_line = line;
  wait(State::kAtBarrier);
}

uint64_t meet(Meeting kind, unsigned mask, uint64_t value, int source_lane) {
  const auto in_mask = [mask](unsigned lane) { return (mask >> lane & 1U) != 0; };
  const unsigned own_lane = threadIdx.x % kWarpSize;
  if (!in_mask(own_lane)) fail("wrong warp mask: it leaves out the calling lane");
  if (kind == Meeting::kShuffle && !in_mask(source_lane)) {
    fail("wrong warp mask: it leaves out the lane that is read");
  }
  Thread& self = current();
  self.state = State::kInMeeting;
  self.kind = kind;
  self.mask = mask;
  self.value = value;
  self.source_lane = source_lane;

  Thread* warp = &self - own_lane;
  const unsigned lanes = std::min<unsigned>(kWarpSize, blockDim.x - (threadIdx.x - own_lane));
  uint64_t ballot = 0;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    if (!in_mask(lane)) continue;
    if (lane >= lanes || warp[lane].state != State::kInMeeting || warp[lane].mask != mask ||
        warp[lane].kind != kind) {
      wait(State::kInMeeting);
      return self.result;
    }
    ballot |= warp[lane].value << lane;
  }

  // The last lane to come hands out the results, and then waits for its turn like the others.
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    if (!in_mask(lane)) continue;
    warp[lane].result = kind == Meeting::kShuffle ? warp[warp[lane].source_lane].value : ballot;
    warp[lane].state = State::kReady;
    if (kind == Meeting::kSync) ++warp[lane].clock.warp_syncs;
  }
  wait(State::kReady);
  return self.result;
}

void fail(const std::string& reason) {
  failure = reason;
  while (true) wait(State::kReady);
}

void fail_assert(const char* message) {
  failed_assert = message;
  while (true) wait(State::kReady);
}

}  // namespace simulator
