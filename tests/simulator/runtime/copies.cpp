#include "runtime/copies.h"

#include <cstring>
#include <list>
#include <vector>

#include "runtime/api.h"
#include "runtime/graphs.h"
#include "runtime/log.h"
#include "runtime/memory.h"
#include "runtime/streams.h"

namespace simulator {
namespace {

Access range(const void* data, size_t bytes, bool writes) {
  const auto begin = reinterpret_cast<uintptr_t>(data);
  return {begin, begin + bytes, writes};
}

// An unfinished copy to or from pinned memory.
struct Transfer {
  Clock clock;
  void* destination;  // null for an upload
  const void* pinned;
  std::vector<char> bytes;

  void complete() const {
    if (destination != nullptr) {
      std::memcpy(destination, bytes.data(), bytes.size());
    } else if (std::memcmp(pinned, bytes.data(), bytes.size()) != 0) {
      log_fault("a missing wait: the host changed pinned memory that a queued copy reads");
    }
  }
};

std::list<Transfer>& transfers() { return immortal<std::list<Transfer>>(); }

// In the order in which they were queued.
void complete_where(const std::function<bool(const Transfer&)>& chosen) {
  transfers().remove_if([&](const Transfer& transfer) {
    if (!chosen(transfer)) return false;
    transfer.complete();
    return true;
  });
}

Outcome copy_now(const Clock& clock, void* to, const void* from, size_t bytes) {
  Outcome outcome;
  bool to_pinned = false;
  bool from_pinned = false;
  for (const Access& access : {range(from, bytes, false), range(to, bytes, true)}) {
    const Block block = block_at(access.begin);
    if (access.end > block.end) fault(cudaErrorInvalidValue, "a copy runs past its allocation");
    if (block.type != cudaMemoryTypeUnregistered) outcome.accesses.push_back(access);
    if (block.type != cudaMemoryTypeHost) continue;
    (access.writes ? to_pinned : from_pinned) = true;
    // Copies that share pinned memory must be ordered, which the caller goes on to check.
    complete_where([&](const Transfer& earlier) {
      return (access.writes || earlier.destination != nullptr) &&
             access.overlaps(range(earlier.pinned, earlier.bytes.size(), false));
    });
  }
  if (to_pinned || from_pinned) {
    const char* first = static_cast<const char*>(from);
    transfers().push_back(
        {clock, to_pinned ? to : nullptr, to_pinned ? to : from, {first, first + bytes}});
  }
  if (!to_pinned) std::memmove(to, from, bytes);
  return outcome;
}

const char* place_name(const Block& block) {
  if (!block.on_host()) return "device";
  return block.type == cudaMemoryTypeHost ? "pinned" : "pageable";
}

void copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, Stream& stream) {
  if (bytes == 0) return;
  const Block source = block_at(reinterpret_cast<uintptr_t>(from));
  const Block target = block_at(reinterpret_cast<uintptr_t>(to));
  if ((source.on_host() && (kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice)) ||
      (target.on_host() && (kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice))) {
    fault(cudaErrorInvalidValue, "a host pointer, or freed memory, as the device's side of a copy");
  }
  const bool to_pageable = target.type == cudaMemoryTypeUnregistered;
  if (stream.capture != nullptr && (to_pageable || source.type == cudaMemoryTypeUnregistered)) {
    refuse_if_captured(stream.capture, "a copy to or from pageable memory");
  }
  enqueue(stream, {Kind::kCopy, std::string(place_name(source)) + " to " + place_name(target),
                   [=] { return copy_now(running_stream().clock, to, from, bytes); }});
  if (!to_pageable) return;
  log(Kind::kSync, "copy to pageable memory", stream);
  finish(stream.clock);
}

}  // namespace

void complete_finished_transfers() {
  complete_where([](const Transfer& transfer) { return has_finished(transfer.clock); });
}

SIMULATOR_EXPORT cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes,
                                             cudaMemcpyKind kind, cudaStream_t stream) {
  return api([&] { copy(to, from, bytes, kind, stream_of(stream)); });
}

SIMULATOR_EXPORT cudaError_t cudaMemcpyPeerAsync(void* to, int /*to_device*/, const void* from,
                                                 int /*from_device*/, size_t bytes,
                                                 cudaStream_t stream) {
  return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream);
}

SIMULATOR_EXPORT cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes,
                                        cudaMemcpyKind kind) {
  const cudaError_t status = cudaMemcpyAsync(to, from, bytes, kind, nullptr);
  return status != cudaSuccess ? status : cudaStreamSynchronize(nullptr);
}

SIMULATOR_EXPORT cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes,
                                             cudaStream_t stream) {
  const auto set = [=] {
    std::memset(data, value, bytes);
    return Outcome{{range(data, bytes, true)}};
  };
  return api([&] {
    if (bytes > 0) submit(stream, {Kind::kMemset, "memset", set});
  });
}

}  // namespace simulator
