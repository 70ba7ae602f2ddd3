#include "kernels/trace.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "kernels/footprint.h"
#include "kernels/grid.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names
// This library's constants come first, and then its zeroed statics: the __shared__ variables.
extern "C" [[gnu::visibility("hidden")]] char __ehdr_start, __bss_start, _end;
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace simulator::trace {
namespace {

enum class Use : uint8_t { kNone, kRead, kWrite, kAtomic };

struct Touch {
  uint32_t block = 0;
  uint16_t thread = 0;
  Use kind = Use::kNone;
  Clock clock;
};

// One byte's last write and last read, and a read that is not ordered before that one.
struct History {
  Touch write, read, other_read;
};

constexpr uintptr_t kPageBytes = 256;
constexpr uintptr_t kSectorBytes = 32;

std::atomic<uintptr_t> running_stack = 0;
const Clock* running_clock = nullptr;
uintptr_t dynamic_begin = 0;
size_t dynamic_bytes = 0;
std::unordered_map<uintptr_t, std::array<History, kPageBytes>> global_pages, shared_pages;

// The lanes of a warp that reach an instruction for the n-th time make one request.
std::map<std::pair<unsigned, const void*>, int> visits;
std::map<std::tuple<unsigned, const void*, int, Use>, std::vector<uintptr_t>> requests;
Footprint footprint;
Outcome outcome;
bool tracing = false;

bool between(uintptr_t address, const char* begin, const char* end) {
  return address >= reinterpret_cast<uintptr_t>(begin) &&
         address < reinterpret_cast<uintptr_t>(end);
}

bool ordered(const Touch& earlier, const Touch& later) {
  if (earlier.kind == Use::kNone) return true;
  if (earlier.block != later.block) return false;
  if (earlier.thread == later.thread || earlier.clock.barriers < later.clock.barriers) return true;
  return earlier.thread / 32 == later.thread / 32 &&
         earlier.clock.warp_syncs < later.clock.warp_syncs;
}

void check_byte(History& history, const Touch& now, bool shared) {
  const auto require_order = [&](const Touch& earlier) {
    if (ordered(earlier, now)) return;
    fail(std::string("race in ") + (shared ? "shared" : "global") + " memory with block " +
         std::to_string(earlier.block) + ", thread " + std::to_string(earlier.thread));
  };
  if (shared && now.kind != Use::kWrite && history.write.kind == Use::kNone) {
    fail("read of uninitialised shared memory, or a race with its first write");
  }
  if (now.kind != Use::kAtomic || history.write.kind != Use::kAtomic) {
    require_order(history.write);
  }
  if (now.kind == Use::kRead) {
    if (ordered(history.other_read, now)) history.other_read = history.read;
    history.read = now;
  } else {
    require_order(history.read);
    require_order(history.other_read);
    history.write = now;
  }
}

[[gnu::noinline]] void check_threads(uintptr_t address, size_t bytes, Use kind, bool shared,
                                     const void* site) {
  auto& pages = shared ? shared_pages : global_pages;
  const Touch now{blockIdx.x, static_cast<uint16_t>(threadIdx.x), kind, *running_clock};
  History* history = nullptr;
  for (uintptr_t byte = address; byte < address + bytes; ++byte, ++history) {
    if (byte == address || byte % kPageBytes == 0)
      history = &pages[byte / kPageBytes][byte % kPageBytes];
    check_byte(*history, now, shared);
  }

  if (shared || kind == Use::kAtomic) return;
  auto& request = requests[{threadIdx.x / 32, site, visits[{threadIdx.x, site}]++, kind}];
  for (uintptr_t byte = address; byte < address + bytes; ++byte) request.push_back(byte);
}

[[gnu::noinline]] void misaligned(size_t bytes) {
  fail("misaligned access of " + std::to_string(bytes) + " bytes");
}

[[gnu::always_inline]] inline void record(const void* pointer, size_t bytes, size_t alignment,
                                          Use kind, const void* site) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  const uintptr_t stack = running_stack.load(std::memory_order_relaxed);
  if (address - stack < Fiber::kStackBytes) return;
  // The host code of a .cu file calls the hooks too, on any thread.
  if (reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - stack >= Fiber::kStackBytes) return;
  if (between(address, &__ehdr_start, &__bss_start)) return;
  if (address % alignment != 0) misaligned(bytes);

  const bool shared =
      between(address, &__bss_start, &_end) || address - dynamic_begin < dynamic_bytes;
  if (!shared) footprint.add(address, bytes, kind != Use::kRead);
  if (tracing) check_threads(address, bytes, kind, shared, site);
}

int64_t count_distinct(std::vector<uintptr_t>& sorted, uintptr_t unit) {
  const auto rest = std::ranges::unique(sorted, {}, [=](uintptr_t byte) { return byte / unit; });
  sorted.erase(rest.begin(), rest.end());
  return std::ssize(sorted);
}

}  // namespace

void begin_kernel(const void* dynamic_shared, size_t bytes) {
  dynamic_begin = reinterpret_cast<uintptr_t>(dynamic_shared);
  dynamic_bytes = bytes;
  // A kernel that was abandoned has left its records behind.
  end_block();
  end_kernel();
  tracing = settings().trace;
}

void enter(const Fiber* fiber, const Clock* clock) {
  running_stack.store(fiber != nullptr ? fiber->stack_begin() : 0, std::memory_order_relaxed);
  running_clock = clock;
}

void atomic([[maybe_unused]] const void* address, [[maybe_unused]] size_t bytes) {
#ifndef SIMULATOR_SANITIZE
  record(address, bytes, bytes, Use::kAtomic, nullptr);
#endif
}

void end_block() {
  if (!tracing) return;
  for (auto& [key, bytes] : requests) {
    Traffic& traffic = std::get<Use>(key) == Use::kRead ? outcome.loads : outcome.stores;
    std::ranges::sort(bytes);
    traffic.requests += 1;
    traffic.bytes += count_distinct(bytes, 1);
    traffic.sectors += count_distinct(bytes, kSectorBytes);
  }
  requests.clear();
  visits.clear();
  shared_pages.clear();
}

Outcome end_kernel() {
  global_pages.clear();
  outcome.accesses = footprint.take();
  return std::exchange(outcome, {});
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the compiler's hooks
// The compiler calls a sized hook for a type aligned to its size, which a GPU takes on trust.
#define SIMULATOR_HOOKS(verb, kind)                                          \
  SIMULATOR_SIZED_HOOK(verb, kind, 1)                                        \
  SIMULATOR_SIZED_HOOK(verb, kind, 2)                                        \
  SIMULATOR_SIZED_HOOK(verb, kind, 4)                                        \
  SIMULATOR_SIZED_HOOK(verb, kind, 8)                                        \
  SIMULATOR_SIZED_HOOK(verb, kind, 16)                                       \
  extern "C" void __tsan_##verb##_range(const void* address, size_t bytes) { \
    record(address, bytes, 1, kind, __builtin_return_address(0));            \
  }
#define SIMULATOR_SIZED_HOOK(verb, kind, bytes)                       \
  extern "C" void __tsan_##verb##bytes(const void* address) {         \
    record(address, bytes, bytes, kind, __builtin_return_address(0)); \
  }
SIMULATOR_HOOKS(read, Use::kRead)
SIMULATOR_HOOKS(write, Use::kWrite)
extern "C" void __tsan_init() {}
extern "C" void __tsan_vptr_update(void* /*slot*/, void* /*table*/) {}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

}  // namespace simulator::trace
