// Threads that take items one at a time (dynamic scheduling), each with scratch memory of its own.
// Where items differ much in their work, as images do, equal shares would leave threads idle.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/cpu/instructions.h"
#include "core/math.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

// `make_worker()` runs on this thread, so it may allocate. Each thread then calls its own worker
// with the items that it takes. `work` is a rough count of one item's operations.
template <class MakeWorker>
void share_out(Cpu cpu, int64_t items, int64_t work, const MakeWorker& make_worker) {
  using Worker = decltype(make_worker());
  static_assert(std::is_trivially_destructible_v<Worker>);
  constexpr int64_t kWorkPerThread = 8192;
  const int64_t items_per_thread = max<int64_t>(kWorkPerThread / work, 1);
  const int64_t threads = min<int64_t>(cpu.threads(), max<int64_t>(items / items_per_thread, 1));
  Worker* workers = cpu.workspace->allocate<Worker>(threads);
  for (int64_t thread = 0; thread < threads; ++thread) new (workers + thread) Worker(make_worker());

  int64_t next = 0;
  cpu.parallel_for(threads, 1, [&](int64_t thread, int64_t /*end*/) {
    Worker worker = workers[thread];  // A local copy shares no cache line.
    int64_t item = 0;
    while ((item = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED)) < items) worker(item);
  });
}

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
