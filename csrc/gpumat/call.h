// What every operation on mats has in common: its stream, its order and the rules for `dst`.
#pragma once

#include <c10/core/StreamGuard.h>
#include <c10/util/FunctionRef.h>

#include <cstdint>
#include <vector>

#include "gpumat/in_flight.h"
#include "gpumat/mat.h"
#include "gpumat/pixels.h"

namespace warpbox::gpumat {

// While one exists, PyTorch's current stream is the call's. Name what it reads, then what it
// writes, and `finish`.
class Call {
 public:
  using Fill = c10::function_ref<void(const Tensor& out)>;
  // What a Fill can cope with.
  enum class Sharing : uint8_t { kNone, kSameElements };

  Call(const char* op, c10::Device device, const OptionalStream& stream);

  Tensor read(const char* name, const GpuMat& mat);
  // A mat of one channel, as [rows, cols].
  Tensor read_matrix(const char* name, const GpuMat& mat);
  // For memory that is not a mat's.
  void use(const char* name, const Tensor& tensor, bool writing);

  // Whether `dst` would be written in place. Refuses one that can take no such result.
  bool fits(const GpuMat& dst, const Format& format) const;
  // Has `fill` write a result that ends up in `dst`. It is not called for an empty one.
  void write(GpuMat& dst, const Format& format, Fill fill, Sharing sharing = Sharing::kNone);
  // For a [rows, cols] result that has been computed already, and that nothing else holds.
  void write_matrix(GpuMat& dst, const Tensor& result);

  void finish();

 private:
  const char* op_;
  Stream stream_;
  bool blocking_;
  c10::OptionalStreamGuard guard_;
  PlainDispatch plain_;
  c10::SmallVector<Tensor, 6> used_;
  Accesses accesses_;
};

// Keeps PyTorch's allocator from reusing the tensor's memory before `stream` has done with it.
// Returns false if the caller must keep the tensor alive instead.
bool protect_on_stream(const Tensor& tensor, const Stream& stream);

}  // namespace warpbox::gpumat
