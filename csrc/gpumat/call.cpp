#include "gpumat/call.h"

#ifdef WARPBOX_WITH_CUDA
#include <c10/cuda/CUDACachingAllocator.h>
#endif

#include <utility>

#include "gpumat/errors.h"
#include "images/operators.h"

namespace warpbox::gpumat {

bool protect_on_stream(const Tensor& tensor, const Stream& stream) {
  // Only an allocator's own memory can be resized.
  if (!tensor.is_cuda() || !tensor.storage().resizable()) return false;
  const PlainDispatch plain;
  tensor.record_stream(stream.unwrap());
#ifdef WARPBOX_WITH_CUDA
  // One that is plugged in, such as RMM's, may ignore that.
  return c10::cuda::CUDACachingAllocator::name() != "pluggable";
#else
  return true;
#endif
}

Call::Call(const char* op, c10::Device device, const OptionalStream& stream)
    : op_(op), stream_(Stream::current(device)), blocking_(!stream) {
  if (stream) {
    require(stream->device() == stream_.device(), op, "stream must be on ", device,
            " like the mat, but got one on ", stream->device());
    stream->wait(stream_);
    stream_ = *stream;
  }
  if (device.is_cuda()) guard_.reset_stream(stream_.unwrap());
}

Tensor Call::read(const char* name, const GpuMat& mat) {
  require(mat.pixels_.defined(), op_, name, " must hold pixels, but got an empty mat");
  require(mat.device() == stream_.device(), op_, name, " must be on ", stream_.device(),
          " like the first mat, but got one on ", mat.device());
  use(name, mat.pixels_, /*writing=*/false);
  return mat.pixels_;
}

Tensor Call::read_matrix(const char* name, const GpuMat& mat) {
  require(mat.type().channels == 1, op_, name, " must have one channel, but got ",
          mat.type().channels);
  return read(name, mat).select(2, 0);
}

void Call::use(const char* name, const Tensor& tensor, bool writing) {
  require_values(op_, name, tensor);
  used_.push_back(tensor);
  wait_for_conflicts(stream_, accesses_.emplace_back(tensor, writing));
  if (writing && !tensor.is_inference()) tensor.unsafeGetTensorImpl()->bump_version();
}

bool Call::fits(const GpuMat& dst, const Format& format) const {
  format.check(op_);
  if (!dst.pixels_.defined()) return false;
  require(dst.device() == stream_.device(), op_, "dst must be on ", stream_.device(),
          " like the source, but got one on ", dst.device());
  const Format given = Format::of(dst.pixels_);
  require(given == format || !dst.borrowed_, op_, "dst borrows its memory, so it must be ", format,
          ", but got ", given);
  return given == format;
}

void Call::write(GpuMat& dst, const Format& format, Fill fill, Sharing sharing) {
  const bool in_place = fits(dst, format);
  const Tensor out = in_place ? dst.pixels_ : allocate_pixels(format, stream_.device());
  const Access target(out, /*writing=*/true);
  bool overlapping = false;
  for (size_t source = 0; source < used_.size(); ++source) {
    const bool same = accesses_[source].begin == target.begin &&
                      used_[source].strides() == out.strides() &&
                      used_[source].dtype() == out.dtype();
    overlapping |= accesses_[source].overlaps(target) && (!same || sharing == Sharing::kNone);
  }
  use("dst", out, /*writing=*/true);
  if (overlapping) {
    const Tensor staged = allocate_pixels(format, stream_.device());
    fill(staged);
    copy_pixels(staged, out);
  } else if (out.numel() > 0) {
    fill(out);
  }
  if (!in_place) dst = GpuMat(out, /*borrowed=*/false);
}

void Call::write_matrix(GpuMat& dst, const Tensor& result) {
  const Format format = Format::of(result);
  if (fits(dst, format) || !result.is_contiguous() || result.is_inference()) {
    return write(dst, format, [&](const Tensor& out) { out.select(2, 0).copy_(result); });
  }
  use("dst", result, /*writing=*/true);
  dst = GpuMat(alias(result, format, format.cols), /*borrowed=*/false);
}

void Call::finish() {
  if (blocking_ || stream_.device().is_cpu()) return stream_.wait_for_completion();
  std::vector<Tensor> kept;
  for (const Tensor& tensor : used_) {
    if (!protect_on_stream(tensor, stream_)) kept.push_back(tensor);
  }
  note_queued_work(stream_, std::move(accesses_), std::move(kept));
}

}  // namespace warpbox::gpumat
