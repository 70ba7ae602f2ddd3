#include "gpumat/stream.h"

#include <c10/core/impl/VirtualGuardImpl.h>

#ifdef WARPBOX_WITH_CUDA
#include <c10/cuda/CUDAStream.h>
#endif

#include <atomic>
#include <chrono>

#include "gpumat/errors.h"
#include "gpumat/in_flight.h"

namespace warpbox::gpumat {
namespace {

// CUDA reserves 0, 1 and 2 for its default streams.
constexpr uintptr_t kLegacyHandle = 1;
std::atomic<uintptr_t> next_host_handle = 3;

c10::Stream default_stream(c10::Device device) { return c10::Stream(c10::Stream::DEFAULT, device); }

}  // namespace

Stream::Stream(OptionalDevice device) : stream_(default_stream(resolve_device(device))) {
  if (const c10::Device place = stream_.device(); place.is_cuda()) {
    *this = Stream(c10::impl::VirtualGuardImpl(c10::kCUDA).getStreamFromGlobalPool(place));
  } else {
    handle_ = next_host_handle++;
  }
}

Stream::Stream(c10::Stream stream) : stream_(stream) {
#ifdef WARPBOX_WITH_CUDA
  if (device().is_cuda())
    handle_ = reinterpret_cast<uintptr_t>(c10::cuda::CUDAStream(stream).stream());
#endif
}

Stream Stream::current(OptionalDevice device) {
  const c10::Device place = resolve_device(device);
  return Stream(place.is_cuda() ? c10::impl::VirtualGuardImpl(c10::kCUDA).getStream(place)
                                : default_stream(place));
}

Stream Stream::wrap(uintptr_t handle, OptionalDevice device) {
  Stream stream(default_stream(resolve_device(device)));
  if (handle <= kLegacyHandle) return stream;
#ifdef WARPBOX_WITH_CUDA
  if (stream.device().is_cuda()) {
    // PyTorch would take an odd number for one of its own streams.
    require(handle % 2 == 0, "wrapStream", "address must be a cudaStream_t, but got ", handle);
    auto* external = reinterpret_cast<cudaStream_t>(handle);  // NOLINT(performance-no-int-to-ptr)
    return Stream(c10::cuda::getStreamFromExternal(external, stream.device().index()).unwrap());
  }
#endif
  stream.handle_ = handle;
  return stream;
}

void Stream::wait_for_completion() const {
  if (device().is_cpu()) return;
  stream_.synchronize();
  forget_finished_work();
}

bool Stream::is_complete() const {
  if (device().is_cpu()) return true;
  const bool complete = stream_.query();
  forget_finished_work();
  return complete;
}

void Stream::wait(const Event& event) const {
  if (event.on_gpu_ && device().is_cuda()) {
    event.on_gpu_->block(stream_);
  } else {
    event.wait_for_completion();
  }
}

void Stream::wait(const Stream& other) const {
  if (*this == other) return;
  Event event(/*timed=*/false);
  event.record(other);
  wait(event);
}

void Event::record(const Stream& stream) {
  *this = Event(timed_);
  if (stream.device().is_cuda()) {
    constexpr c10::EventFlag kTimed{1};  // whose name differs between torch releases
    on_gpu_ =
        std::make_shared<c10::Event>(c10::kCUDA, timed_ ? kTimed : c10::EventFlag::PYTORCH_DEFAULT);
    on_gpu_->record(stream.unwrap());
  } else {
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    host_milliseconds_ = std::chrono::duration<double, std::milli>(now).count();
  }
}

void Event::wait_for_completion() const {
  if (on_gpu_) on_gpu_->synchronize();
}

bool Event::is_complete() const { return !on_gpu_ || on_gpu_->query(); }

double Event::elapsed_milliseconds(const Event& start, const Event& end) {
  constexpr const char* kOp = "Event.elapsedTime";
  require(start.timed_ && end.timed_, kOp, "both events must have timing, but got DISABLE_TIMING");
  if (start.host_milliseconds_ && end.host_milliseconds_) {
    return *end.host_milliseconds_ - *start.host_milliseconds_;
  }
  require(start.on_gpu_ && end.on_gpu_, kOp, "both events must have been recorded on one device");
  start.wait_for_completion();
  end.wait_for_completion();
  return start.on_gpu_->elapsedTime(*end.on_gpu_);
}

}  // namespace warpbox::gpumat
