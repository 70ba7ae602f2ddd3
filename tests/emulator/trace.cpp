#include "trace.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "grid.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names
// This library's constants come first, and then its zeroed statics: the __shared__ variables.
extern "C" [[gnu::visibility("hidden")]] char __ehdr_start, __bss_start, _end;
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace emulator::trace {
namespace {

enum class Kind : uint8_t { kNone, kRead, kWrite, kAtomic };

struct Access {
  uint32_t block = 0;
  uint16_t thread = 0;
  Kind kind = Kind::kNone;
  Clock clock;
};

// One byte's last write and last read, and a read that is not ordered before that one.
struct History {
  Access write, read, other_read;
};

constexpr uintptr_t kPageBytes = 256;
constexpr uintptr_t kSectorBytes = 32;

// Other threads may be in the host code of a job, which calls the hooks too.
thread_local const Fiber* running = nullptr;
const Clock* running_clock = nullptr;
uintptr_t dynamic_begin = 0;
size_t dynamic_bytes = 0;
std::unordered_map<uintptr_t, std::array<History, kPageBytes>> global_pages, shared_pages;

// The lanes of a warp that reach an instruction for the n-th time make one request.
std::map<std::pair<unsigned, const void*>, int> visits;
std::map<std::tuple<unsigned, const void*, int, Kind>, std::vector<uintptr_t>> requests;
Totals totals;

bool between(uintptr_t address, const char* begin, const char* end) {
  return address >= reinterpret_cast<uintptr_t>(begin) &&
         address < reinterpret_cast<uintptr_t>(end);
}

bool ordered(const Access& earlier, const Access& later) {
  if (earlier.kind == Kind::kNone) return true;
  if (earlier.block != later.block) return false;
  if (earlier.thread == later.thread || earlier.clock.barriers < later.clock.barriers) return true;
  return earlier.thread / 32 == later.thread / 32 &&
         earlier.clock.warp_syncs < later.clock.warp_syncs;
}

void check_byte(History& history, const Access& now, bool shared) {
  const auto require_order = [&](const Access& earlier) {
    if (ordered(earlier, now)) return;
    fail(std::string("race in ") + (shared ? "shared" : "global") + " memory with block " +
         std::to_string(earlier.block) + ", thread " + std::to_string(earlier.thread));
  };
  if (shared && now.kind != Kind::kWrite && history.write.kind == Kind::kNone) {
    fail("read of uninitialised shared memory, or a race with its first write");
  }
  if (now.kind != Kind::kAtomic || history.write.kind != Kind::kAtomic) {
    require_order(history.write);
  }
  if (now.kind == Kind::kRead) {
    if (ordered(history.other_read, now)) history.other_read = history.read;
    history.read = now;
  } else {
    require_order(history.read);
    require_order(history.other_read);
    history.write = now;
  }
}

void record(const void* pointer, size_t bytes, size_t alignment, Kind kind, const void* site) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  if (running == nullptr || running->owns(address)) return;
  if (between(address, &__ehdr_start, &__bss_start)) return;
  if (address % alignment != 0) fail("misaligned access of " + std::to_string(bytes) + " bytes");

  const bool shared =
      between(address, &__bss_start, &_end) || address - dynamic_begin < dynamic_bytes;
  auto& pages = shared ? shared_pages : global_pages;
  const Access now{blockIdx.x, static_cast<uint16_t>(threadIdx.x), kind, *running_clock};
  History* history = nullptr;
  for (uintptr_t byte = address; byte < address + bytes; ++byte, ++history) {
    if (byte == address || byte % kPageBytes == 0)
      history = &pages[byte / kPageBytes][byte % kPageBytes];
    check_byte(*history, now, shared);
  }

  if (shared || kind == Kind::kAtomic) return;
  auto& request = requests[{threadIdx.x / 32, site, visits[{threadIdx.x, site}]++, kind}];
  for (uintptr_t byte = address; byte < address + bytes; ++byte) request.push_back(byte);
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
  global_pages.clear();
  shared_pages.clear();
  ++totals.kernels;
}

void enter(const Fiber* fiber, const Clock* clock) {
  running = fiber;
  running_clock = clock;
}

void atomic([[maybe_unused]] const void* address, [[maybe_unused]] size_t bytes) {
#ifdef EMULATOR_TRACE
  record(address, bytes, bytes, Kind::kAtomic, nullptr);
#endif
}

void end_block() {
  for (auto& [key, bytes] : requests) {
    Traffic& traffic = std::get<Kind>(key) == Kind::kRead ? totals.loads : totals.stores;
    std::ranges::sort(bytes);
    traffic.requests += 1;
    traffic.bytes += count_distinct(bytes, 1);
    traffic.sectors += count_distinct(bytes, kSectorBytes);
  }
  requests.clear();
  visits.clear();
  shared_pages.clear();
  ++totals.blocks;
}

Totals take_totals() { return std::exchange(totals, {}); }

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the compiler's hooks
// The compiler calls a sized hook for a type aligned to its size, which a GPU takes on trust.
#define EMULATOR_HOOKS(verb, kind)                                           \
  EMULATOR_SIZED_HOOK(verb, kind, 1)                                         \
  EMULATOR_SIZED_HOOK(verb, kind, 2)                                         \
  EMULATOR_SIZED_HOOK(verb, kind, 4)                                         \
  EMULATOR_SIZED_HOOK(verb, kind, 8)                                         \
  EMULATOR_SIZED_HOOK(verb, kind, 16)                                        \
  extern "C" void __tsan_##verb##_range(const void* address, size_t bytes) { \
    record(address, bytes, 1, kind, __builtin_return_address(0));            \
  }
#define EMULATOR_SIZED_HOOK(verb, kind, bytes)                        \
  extern "C" void __tsan_##verb##bytes(const void* address) {         \
    record(address, bytes, bytes, kind, __builtin_return_address(0)); \
  }
EMULATOR_HOOKS(read, Kind::kRead)
EMULATOR_HOOKS(write, Kind::kWrite)
extern "C" void __tsan_init() {}
extern "C" void __tsan_vptr_update(void* /*slot*/, void* /*table*/) {}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

}  // namespace emulator::trace
