#include "runtime/graphs.h"

#include <algorithm>
#include <list>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/api.h"

// NOLINTBEGIN(readability-identifier-naming): what cudaGraph_t and cudaGraphExec_t point to
struct CUgraph_st {
  std::vector<simulator::Work> works;
};
struct CUgraphExec_st : CUgraph_st {};
// NOLINTEND(readability-identifier-naming)

namespace simulator {

struct Capture {
  unsigned long long id;
  cudaStreamCaptureMode mode;
  std::thread::id thread;
  cudaGraph_t graph;
  std::vector<Stream*> streams;  // none once it has ended
};

namespace {

// Ended ones stay, since events may still name them.
std::list<Capture>& captures() { return immortal<std::list<Capture>>(); }

thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

bool restricts_this_thread(const Capture& capture) {
  if (capture.streams.empty() || thread_mode == cudaStreamCaptureModeRelaxed) return false;
  if (capture.thread == std::this_thread::get_id()) {
    return capture.mode != cudaStreamCaptureModeRelaxed;
  }
  return capture.mode == cudaStreamCaptureModeGlobal && thread_mode == cudaStreamCaptureModeGlobal;
}

[[noreturn]] void refuse(const std::string& call) {
  fault(cudaErrorStreamCaptureUnsupported, call + " is not permitted during capture");
}

}  // namespace

void add_to_capture(Stream& stream, const Work& work) {
  stream.capture->graph->works.push_back(work);
}

void wait_in_capture(Stream& stream, Capture* capture) {
  if (stream.capture == capture) return;
  if (stream.capture != nullptr || capture->streams.empty()) {
    refuse("a wait for an event from outside the graph");
  }
  stream.capture = capture;
  capture->streams.push_back(&stream);
}

void refuse_during_capture(const char* call) {
  if (std::ranges::any_of(captures(), restricts_this_thread)) refuse(call);
}

void refuse_if_captured(const Capture* capture, const char* call) {
  if (capture != nullptr) refuse(call);
  refuse_during_capture(call);
}

bool is_capturing(void* stream) {
  const auto lock = enter();
  return stream_of(stream).capture != nullptr;
}

SIMULATOR_EXPORT cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return api([&] { std::swap(*mode, thread_mode); });
}

SIMULATOR_EXPORT cudaError_t cudaStreamBeginCapture(cudaStream_t handle,
                                                    cudaStreamCaptureMode mode) {
  return api([&] {
    Stream& stream = stream_of(handle);
    if (stream.capture != nullptr) refuse("cudaStreamBeginCapture");
    stream.capture = &captures().emplace_back(Capture{
        captures().size() + 1, mode, std::this_thread::get_id(), new CUgraph_st, {&stream}});
  });
}

SIMULATOR_EXPORT cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
  return api([&] {
    Capture* capture = stream_of(handle).capture;
    if (capture == nullptr) fault("the end of a capture that has not begun");
    for (Stream* stream : std::exchange(capture->streams, {})) stream->capture = nullptr;
    *graph = capture->graph;
  });
}

SIMULATOR_EXPORT cudaError_t cudaStreamGetCaptureInfo(cudaStream_t handle,
                                                      cudaStreamCaptureStatus* status,
                                                      unsigned long long* id, cudaGraph_t* graph,
                                                      const cudaGraphNode_t** /*dependencies*/,
                                                      const cudaGraphEdgeData** /*edges*/,
                                                      size_t* dependency_count) {
  return api([&] {
    const Capture* capture = stream_of(handle).capture;
    *status = capture != nullptr ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    if (capture != nullptr && id != nullptr) *id = capture->id;
    if (capture != nullptr && graph != nullptr) *graph = capture->graph;
    if (dependency_count != nullptr) *dependency_count = 0;
  });
}

SIMULATOR_EXPORT cudaError_t cudaStreamIsCapturing(cudaStream_t stream,
                                                   cudaStreamCaptureStatus* status) {
  return cudaStreamGetCaptureInfo(stream, status, nullptr, nullptr, nullptr, nullptr, nullptr);
}

SIMULATOR_EXPORT cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* /*nodes*/,
                                               size_t* count) {
  return api([&] { *count = graph->works.size(); });
}

SIMULATOR_EXPORT cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable,
                                                           cudaGraph_t graph,
                                                           unsigned long long /*flags*/) {
  return api([&] { *executable = new CUgraphExec_st{*graph}; });
}

SIMULATOR_EXPORT cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return api([&] {
    try {
      for (const Work& work : executable->works) enqueue(stream_of(stream), work);
    } catch (const std::exception& error) {
      throw Error(cudaErrorLaunchFailure, error.what());
    }
  });
}

SIMULATOR_EXPORT cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return api([&] { delete graph; });
}

SIMULATOR_EXPORT cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return api([&] { delete executable; });
}

}  // namespace simulator
