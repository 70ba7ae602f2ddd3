// A mat's header: allocation, borrowing and regions.
#include "gpumat/mat.h"

#include <ATen/ops/from_blob.h>
#include <c10/core/InferenceMode.h>

#include <utility>

#include "gpumat/call.h"
#include "gpumat/errors.h"

namespace warpbox::gpumat {
namespace {

void check_alignment(const char* op, const void* address, Type type) {
  require(reinterpret_cast<uintptr_t>(address) % type.element_bytes() == 0, op,
          "address must be a multiple of ", type.element_bytes(), ", but got ", address);
}

}  // namespace

GpuMat::GpuMat() = default;

GpuMat::GpuMat(OptionalDevice device)
    : device_(device ? OptionalDevice(resolve_device(device)) : device) {}

GpuMat::GpuMat(int64_t rows, int64_t cols, Type type, OptionalDevice device) : GpuMat(device) {
  create(rows, cols, type);
}

GpuMat::GpuMat(Tensor pixels, bool borrowed)
    : pixels_(std::move(pixels)),
      type_(Format::of(pixels_).type),
      device_(pixels_.device()),
      borrowed_(borrowed) {}

GpuMat GpuMat::from_tensor(const Tensor& tensor) {
  constexpr const char* kOp = "from_tensor";
  require(tensor.defined(), kOp, "tensor must be a tensor, but got None");
  require(!tensor.requires_grad(), kOp,
          "tensor must not require a gradient, which a mat would lose: detach() it");
  resolve_device(tensor.device());
  require_values(kOp, "tensor", tensor);
  const int64_t pitch = checked_pitch(kOp, tensor.sizes(), tensor.strides());
  const Format format = Format::of(tensor);
  format.check(kOp);
  check_alignment(kOp, tensor.const_data_ptr(), format.type);
  return {alias(tensor, format, pitch), /*borrowed=*/true};
}

GpuMat GpuMat::from_memory(int64_t rows, int64_t cols, Type type, void* address, int64_t step,
                           OptionalDevice device, std::shared_ptr<void> owner) {
  constexpr const char* kOp = "createGpuMatFromCudaMemory";
  const Format format{rows, cols, type};
  format.check(kOp);
  if (rows == 0 || cols == 0) return {rows, cols, type, device};
  require(address != nullptr, kOp, "address must not be null");
  check_alignment(kOp, address, type);
  require(step % type.element_bytes() == 0, kOp, "step must be a multiple of ",
          type.element_bytes(), " bytes, but got ", step);
  const int64_t pitch = step == 0 ? format.row_elements() : step / type.element_bytes();
  require(pitch >= format.row_elements(), kOp, "step must be at least a row of ",
          cols * type.pixel_bytes(), " bytes, but got ", step);
  const c10::Device place = device_of_address(address, device);
  const c10::InferenceMode normal_tensors(false);
  const PlainDispatch plain;
  return {at::from_blob(
              address, {rows, cols, type.channels}, {pitch, type.channels, 1},
              [held = std::move(owner)](void* /*address*/) {}, at::device(place).dtype(type.dtype),
              place),
          /*borrowed=*/true};
}

Tensor GpuMat::to_tensor() const {
  if (!pixels_.defined()) return allocate_pixels({0, 0, type_}, device());
  require_values("to_tensor", "the mat", pixels_);
  const Stream current = Stream::current(device());
  wait_for_conflicts(current, Access(pixels_, /*writing=*/true));
  protect_on_stream(pixels_, current);
  return alias(pixels_, Format::of(pixels_), pixels_.stride(0));
}

GpuMat GpuMat::region(Rect rect) const {
  const auto [x, y, width, height] = rect;
  require(
      x >= 0 && y >= 0 && width >= 0 && height >= 0 && width <= cols() - x && height <= rows() - y,
      "GpuMat", "a region must lie within ", rows(), " rows and ", cols(), " columns, but got x ",
      x, ", y ", y, ", width ", width, " and height ", height);
  if (!pixels_.defined()) return *this;
  const int64_t pitch = pixels_.stride(0);
  return {alias(pixels_, {height, width, type_}, pitch, y * pitch + x * type_.channels), borrowed_};
}

GpuMat GpuMat::reshape(int64_t channels, int64_t rows) const {
  constexpr const char* kOp = "reshape";
  require(!empty(), kOp, "the mat must hold pixels, but got an empty mat");
  const Format old = Format::of(pixels_);
  Format format{
      rows == 0 ? old.rows : rows, 0, {type_.dtype, channels == 0 ? type_.channels : channels}};
  format.check(kOp);
  require(format.rows == old.rows || is_continuous(), kOp,
          "a mat must be continuous for its rows to change, but got a step of ", step());
  require(pixels_.numel() % (format.rows * format.type.channels) == 0, kOp,
          "the elements must divide into ", format.rows, " rows of pixels with ",
          format.type.channels, " channels, but got ", old);
  format.cols = pixels_.numel() / (format.rows * format.type.channels);
  return {
      alias(pixels_, format, format.rows == old.rows ? pixels_.stride(0) : format.row_elements()),
      borrowed_};
}

void GpuMat::create(int64_t rows, int64_t cols, Type type, const OptionalStream& stream) {
  // New memory counts as written: its stream may still be at work on what was there before.
  Call call("create", device(), stream ? stream : Stream::current(device()));
  if (call.fits(*this, {rows, cols, type})) return;
  call.write(*this, {rows, cols, type}, [](const Tensor& /*out*/) {});
  call.finish();
}

void GpuMat::release() {
  pixels_.reset();
  borrowed_ = false;
}

}  // namespace warpbox::gpumat
