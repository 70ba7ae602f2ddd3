#include "runtime/streams.h"

#include <algorithm>
#include <set>
#include <sstream>

#include "runtime/api.h"
#include "runtime/copies.h"
#include "runtime/devices.h"
#include "runtime/graphs.h"
#include "runtime/log.h"
#include "runtime/memory.h"

namespace simulator {
namespace {

constexpr uintptr_t kLegacyHandle = 1;
constexpr uintptr_t kPerThreadHandle = 2;
constexpr int kPollsToFinish = 1000;

struct Streams {
  std::map<std::pair<int, uintptr_t>, Stream> defaults;  // by device and handle
  std::map<uintptr_t, Stream> created;
  std::set<Stream*> busy;
  Clock host;
  std::map<Clock, int> polls;
  const Stream* running = nullptr;
};

Streams& streams() { return immortal<Streams>(); }

int64_t reached(const Clock& clock, const Stream* stream) {
  const auto found = clock.find(stream);
  return found == clock.end() ? 0 : found->second;
}

std::string describe(const std::string& work, const Access& access, const Stream& stream) {
  std::ostringstream text;
  text << work << " on stream " << stream.handle << " of cuda:" << stream.device
       << (access.writes ? " writes" : " reads");
  return text.str();
}

void check_order(const Stream& stream, const Work& work, const Accesses& accesses) {
  for (const Stream* other : streams().busy) {
    const int64_t awaited = reached(stream.clock, other);
    if (awaited == reached(other->clock, other)) continue;
    for (const auto& [earlier, use] : other->unfinished) {
      if (use.operation <= awaited) continue;
      for (const Access& access : accesses) {
        if (!access.overlaps(earlier) || !(access.writes || earlier.writes)) continue;
        fault("a missing wait, or memory reused too early: " + describe(work.name, access, stream) +
              " what " + describe(use.by, earlier, *other));
      }
    }
  }
}

cudaError_t create_stream(cudaStream_t* stream) {
  return api([&] {
    const uintptr_t handle = 16 * (streams().created.size() + 1);
    streams().created.try_emplace(handle, Stream{current_device(), handle});
    *stream = reinterpret_cast<cudaStream_t>(handle);  // NOLINT(performance-no-int-to-ptr)
  });
}

}  // namespace

Stream& stream_of(void* given) {
  auto handle = reinterpret_cast<uintptr_t>(given);
  if (handle <= kPerThreadHandle) {
    if (handle == kLegacyHandle) handle = 0;
    const int device = current_device();
    return streams().defaults.try_emplace({device, handle}, Stream{device, handle}).first->second;
  }
  const auto found = streams().created.find(handle);
  if (found == streams().created.end()) fault(cudaErrorInvalidResourceHandle, "no such stream");
  return found->second;
}

void join(Clock& clock, const Clock& other) {
  for (const auto& [stream, count] : other) clock[stream] = std::max(clock[stream], count);
}

bool has_finished(const Clock& clock) {
  return std::ranges::all_of(clock, [](const auto& entry) {
    return entry.second <= reached(streams().host, entry.first);
  });
}

void finish(const Clock& clock) {
  join(streams().host, clock);
  std::erase_if(streams().busy, [](Stream* stream) {
    const int64_t done = reached(streams().host, stream);
    std::erase_if(stream->unfinished,
                  [=](const auto& use) { return use.second.operation <= done; });
    return done == reached(stream->clock, stream);
  });
  std::erase_if(streams().polls, [](const auto& entry) { return has_finished(entry.first); });
  complete_finished_transfers();
}

void finish_device(int device) {
  Clock all;
  for (const Stream* stream : streams().busy) {
    if (stream->device == device) join(all, stream->clock);
  }
  finish(all);
}

void poll(const Clock& clock) {
  if (has_finished(clock)) return;
  if (++streams().polls[clock] < kPollsToFinish) throw Error(cudaErrorNotReady, "device not ready");
  finish(clock);
}

void enqueue(Stream& stream, const Work& work) {
  if (stream.capture != nullptr) return add_to_capture(stream, work);
  const int64_t operation = ++stream.clock[&stream];
  streams().busy.insert(&stream);
  streams().running = &stream;
  const Outcome outcome = work.run();
  log(work.kind, work.name, stream, outcome);
  if (work.kind != Kind::kCopy) require_device_memory(work.name, outcome.accesses, stream.device);
  check_order(stream, work, outcome.accesses);
  for (const Access& access : outcome.accesses) stream.unfinished[access] = {operation, work.name};
}

const Stream& running_stream() { return *streams().running; }

void submit(void* handle, const Work& work) {
  const auto lock = enter();
  Stream& stream = stream_of(handle);
  if (stream.device != current_device()) {
    fault(cudaErrorInvalidResourceHandle,
          "the wrong device: " + work.name + " was queued on a stream of cuda:" +
              std::to_string(stream.device) + ", which is not current");
  }
  enqueue(stream, work);
}

// All are non-blocking, as PyTorch's are: none waits for the default stream.
SIMULATOR_EXPORT cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return create_stream(stream);
}
SIMULATOR_EXPORT cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return create_stream(stream);
}
SIMULATOR_EXPORT cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned /*flags*/,
                                                          int /*priority*/) {
  return create_stream(stream);
}
SIMULATOR_EXPORT cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return api([&] { stream_of(stream); });
}

SIMULATOR_EXPORT cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return api([&] {
    *least = 0;
    *greatest = -3;
  });
}

SIMULATOR_EXPORT cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  return api([&] {
    const Stream& stream = stream_of(handle);
    refuse_if_captured(stream.capture, "cudaStreamSynchronize");
    log(Kind::kSync, "stream", stream);
    finish(stream.clock);
  });
}

SIMULATOR_EXPORT cudaError_t cudaStreamQuery(cudaStream_t handle) {
  return api([&] {
    const Stream& stream = stream_of(handle);
    refuse_if_captured(stream.capture, "cudaStreamQuery");
    poll(stream.clock);
  });
}

SIMULATOR_EXPORT cudaError_t cudaDeviceSynchronize() {
  return api([] {
    refuse_during_capture("cudaDeviceSynchronize");
    log(Kind::kSync, "device", stream_of(nullptr));
    finish_device(current_device());
  });
}

}  // namespace simulator
