#include "gpumat/in_flight.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <utility>

#include "gpumat/per_process.h"

namespace warpbox::gpumat {
namespace {

struct Work {
  Event finished;
  Accesses accesses;
  std::vector<at::Tensor> kept;
};

struct Queue {
  Stream stream;
  std::list<Work> works;
};

struct InFlight {
  std::mutex mutex;
  std::list<Queue> queues;
};

InFlight& in_flight() { return per_process<InFlight>(); }

}  // namespace

Access::Access(const at::Tensor& tensor, bool writing) : writes(writing) {
  if (tensor.numel() == 0 || tensor.storage().nbytes() == 0) return;
  int64_t last = 0;
  for (int64_t dim = 0; dim < tensor.dim(); ++dim)
    last += (tensor.size(dim) - 1) * tensor.stride(dim);
  // Asking for mutable data gives a copy-on-write tensor its own memory.
  begin =
      reinterpret_cast<uintptr_t>(writing ? tensor.mutable_data_ptr() : tensor.const_data_ptr());
  end = begin + (last + 1) * tensor.itemsize();
}

void wait_for_conflicts(const Stream& stream, const Access& access) {
  const auto conflicts = [&](const Access& other) { return access.conflicts(other); };
  const std::scoped_lock lock(in_flight().mutex);
  for (const Queue& queue : in_flight().queues) {
    if (queue.stream == stream) continue;
    // A stream finishes its work in order, so the latest conflict stands for all.
    const Work* latest = nullptr;
    for (const Work& work : queue.works) {
      if (std::ranges::any_of(work.accesses, conflicts)) latest = &work;
    }
    if (latest != nullptr) stream.wait(latest->finished);
  }
}

void note_queued_work(const Stream& stream, Accesses accesses, std::vector<at::Tensor> kept) {
  Work work{Event(/*timed=*/false), std::move(accesses), std::move(kept)};
  {
    auto& [mutex, queues] = in_flight();
    const std::scoped_lock lock(mutex);
    work.finished.record(stream);
    auto queue = std::ranges::find(queues, stream, &Queue::stream);
    if (queue == queues.end()) queue = queues.insert(queue, {stream, {}});
    queue->works.push_back(std::move(work));
  }
  forget_finished_work();
}

void forget_finished_work() {
  // Destroyed after the lock is given up, since freeing foreign memory may run any Python code.
  std::list<Work> finished;
  const std::scoped_lock lock(in_flight().mutex);
  for (auto& [stream, works] : in_flight().queues) {
    while (!works.empty() && works.front().finished.is_complete()) {
      finished.splice(finished.end(), works, works.begin());
    }
  }
  in_flight().queues.remove_if([](const Queue& queue) { return queue.works.empty(); });
}

}  // namespace warpbox::gpumat
