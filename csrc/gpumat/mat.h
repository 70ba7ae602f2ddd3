// A pitched, reference-counted matrix of pixels. Copies and regions share its memory.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/macros/Export.h>

#include <cstdint>
#include <memory>

#include "gpumat/device.h"
#include "gpumat/stream.h"
#include "gpumat/type.h"

namespace warpbox::gpumat {

struct Rect {
  int64_t x, y, width, height;
};

// Like a std::vector, a mat must not be used by one thread while another changes it or its pixels.
//
// A `dst` of the right size and type is written in place, and may overlap the source. Any other is
// reallocated, unless its memory is borrowed: that throws, since the owner would miss the write.
class C10_EXPORT GpuMat {
 public:
  GpuMat();
  explicit GpuMat(OptionalDevice device);
  GpuMat(int64_t rows, int64_t cols, Type type, OptionalDevice device = {});

  // Borrows a [H, W] or [H, W, C] tensor with dense pixels and any row pitch.
  static GpuMat from_tensor(const at::Tensor& tensor);
  // Borrows memory, and holds `owner` for as long as it is in use. A `step` of 0 means dense rows.
  static GpuMat from_memory(int64_t rows, int64_t cols, Type type, void* address, int64_t step = 0,
                            OptionalDevice device = {}, std::shared_ptr<void> owner = {});
  // The same memory as [H, W, C], ready for use on PyTorch's current stream.
  at::Tensor to_tensor() const;

  int64_t rows() const { return pixels_.defined() ? pixels_.size(0) : 0; }
  int64_t cols() const { return pixels_.defined() ? pixels_.size(1) : 0; }
  Type type() const { return type_; }
  // In bytes.
  int64_t step() const { return pixels_.defined() ? pixels_.stride(0) * type_.element_bytes() : 0; }
  void* data() const { return empty() ? nullptr : pixels_.data_ptr(); }
  bool empty() const { return rows() == 0 || cols() == 0; }
  bool is_continuous() const { return !empty() && pixels_.is_contiguous(); }
  c10::Device device() const {
    return pixels_.defined() ? pixels_.device() : resolve_device(device_);
  }

  GpuMat region(Rect rect) const;
  // The same elements with other channels or rows. 0 keeps the number.
  GpuMat reshape(int64_t channels, int64_t rows = 0) const;

  // Keeps the memory if it has this size and type already.
  void create(int64_t rows, int64_t cols, Type type, const OptionalStream& stream = {});
  void release();

  // `host` is [H, W] or [H, W, C], with any strides.
  void upload(const at::Tensor& host, const OptionalStream& stream = {});
  void download(const at::Tensor& host, const OptionalStream& stream = {}) const;
  // As [H, W, C].
  at::Tensor download(const OptionalStream& stream = {}) const;

  // A mask is uint8, with one channel or as many as this mat. An empty one chooses every pixel.
  GpuMat clone() const;
  void copy_to(GpuMat& dst, const GpuMat& mask = {}, const OptionalStream& stream = {}) const;
  // Channels that `scalar` leaves out are set to 0.
  void set_to(c10::ArrayRef<double> scalar, const GpuMat& mask = {},
              const OptionalStream& stream = {});
  // alpha * x + beta, rounded and saturated for an integer dtype.
  void convert_to(GpuMat& dst, c10::ScalarType dtype, double alpha = 1, double beta = 0,
                  const OptionalStream& stream = {}) const;

 private:
  friend class Call;
  friend class Claim;

  GpuMat(at::Tensor pixels, bool borrowed);

  at::Tensor pixels_;  // [H, W, C], or undefined
  Type type_;
  OptionalDevice device_;
  bool borrowed_ = false;
};

}  // namespace warpbox::gpumat
