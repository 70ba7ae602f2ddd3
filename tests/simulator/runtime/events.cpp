// Events: a copy of a stream's clock.
#include <chrono>

#include "runtime/api.h"
#include "runtime/devices.h"
#include "runtime/graphs.h"
#include "runtime/log.h"
#include "runtime/streams.h"

// NOLINTNEXTLINE(readability-identifier-naming): what cudaEvent_t points to
struct CUevent_st {
  int device;
  const simulator::Stream* stream = nullptr;  // where it was last recorded
  simulator::Capture* capture = nullptr;
  simulator::Clock clock = {};
  std::chrono::steady_clock::time_point time = {};
};

namespace simulator {

SIMULATOR_EXPORT cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return api([&] { *event = new CUevent_st{current_device()}; });
}

SIMULATOR_EXPORT cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return cudaEventCreateWithFlags(event, 0);
}

SIMULATOR_EXPORT cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return api([&] { delete event; });
}

SIMULATOR_EXPORT cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
  return api([&] {
    const Stream& stream = stream_of(handle);
    if (stream.device != event->device) {
      fault(cudaErrorInvalidResourceHandle, "the wrong device: an event on another GPU's stream");
    }
    log(Kind::kRecord, "event", stream);
    *event = {stream.device, &stream, stream.capture, stream.clock,
              std::chrono::steady_clock::now()};
  });
}

SIMULATOR_EXPORT cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream,
                                                      unsigned /*flags*/) {
  return cudaEventRecord(event, stream);
}

SIMULATOR_EXPORT cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event,
                                                 unsigned /*flags*/) {
  return api([&] {
    if (event->stream == nullptr) return;
    Stream& stream = stream_of(handle);
    log(Kind::kWait, "event", stream);
    if (stream.capture == nullptr && event->capture == nullptr) {
      return join(stream.clock, event->clock);
    }
    wait_in_capture(stream, event->capture);
  });
}

SIMULATOR_EXPORT cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return api([&] {
    refuse_if_captured(event->capture, "cudaEventSynchronize");
    if (event->stream != nullptr) log(Kind::kSync, "event", *event->stream);
    finish(event->clock);
  });
}

SIMULATOR_EXPORT cudaError_t cudaEventQuery(cudaEvent_t event) {
  return api([&] {
    refuse_if_captured(event->capture, "cudaEventQuery");
    poll(event->clock);
  });
}

SIMULATOR_EXPORT cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start,
                                                  cudaEvent_t end) {
  return api([&] {
    if (!has_finished(start->clock) || !has_finished(end->clock)) {
      fault(cudaErrorNotReady, "a missing wait: the time of an event that has not finished");
    }
    *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
  });
}

}  // namespace simulator
