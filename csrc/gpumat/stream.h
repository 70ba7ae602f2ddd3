// PyTorch's streams and events. On the host, work is finished when its call returns.
#pragma once

#include <c10/core/Event.h>
#include <c10/core/Stream.h>
#include <c10/macros/Export.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "gpumat/device.h"

namespace warpbox::gpumat {

class Event;

class C10_EXPORT Stream {
 public:
  // One from PyTorch's pool.
  explicit Stream(OptionalDevice device = {});
  explicit Stream(c10::Stream stream);
  static Stream current(OptionalDevice device = {});
  // A cudaStream_t, which must outlive every mat that is used on it.
  static Stream wrap(uintptr_t handle, OptionalDevice device = {});

  // The cudaStream_t. On the host, a number that only tells streams apart.
  uintptr_t handle() const { return handle_; }
  c10::Device device() const { return stream_.device(); }
  c10::Stream unwrap() const { return stream_; }
  bool operator==(const Stream& other) const {
    return handle_ == other.handle_ && device() == other.device();
  }

  void wait_for_completion() const;
  bool is_complete() const;
  // These hold back later work on this stream, and not the caller.
  void wait(const Event& event) const;
  void wait(const Stream& other) const;

 private:
  c10::Stream stream_;
  uintptr_t handle_ = 0;
};

// Without a stream, a call runs on PyTorch's current one and returns when it has finished.
using OptionalStream = std::optional<Stream>;

// A point in a stream's work. One that was never recorded is complete.
class C10_EXPORT Event {
 public:
  explicit Event(bool timed = true) : timed_(timed) {}

  void record(const Stream& stream);
  void wait_for_completion() const;
  bool is_complete() const;
  // Waits for both.
  static double elapsed_milliseconds(const Event& start, const Event& end);

 private:
  friend class Stream;

  bool timed_;
  std::shared_ptr<c10::Event> on_gpu_;
  std::optional<double> host_milliseconds_;
};

}  // namespace warpbox::gpumat
