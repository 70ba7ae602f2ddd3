// Moving pixels into, out of and between mats.
#include <ATen/ops/empty.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros.h>

#include <algorithm>

#include "gpumat/call.h"
#include "gpumat/errors.h"
#include "gpumat/mat.h"
#include "gpumat/operators.h"
#include "images/operators.h"

namespace warpbox::gpumat {
namespace {

Tensor host_pixels(const char* op, const Tensor& host) {
  require(host.defined() && host.is_cpu(), op, "the array must be in host memory");
  require_values(op, "the array", host);
  require(host.dim() == 2 || host.dim() == 3, op,
          "the array must have shape [H, W] or [H, W, C], but got ", host.sizes());
  return host.dim() == 2 ? host.unsqueeze(2) : host;
}

// As bools in memory of their own, so the mask may overlap what is written.
Tensor chosen_by(Call& call, const char* op, const GpuMat& mask, const Format& format) {
  const Tensor levels = call.read("mask", mask);
  const Format given = Format::of(levels);
  const Format wanted{
      format.rows, format.cols, {at::kByte, given.type.channels == 1 ? 1 : format.type.channels}};
  require(given == wanted, op, "mask must be ", wanted, ", but got ", given);
  return levels.ne(0);
}

// PyTorch has few kernels for uint16.
Tensor as_signed(const Tensor& tensor) {
  return tensor.scalar_type() == at::kUInt16 ? tensor.view(at::kShort) : tensor;
}

void choose(const Tensor& chosen, const Tensor& from, const Tensor& otherwise, const Tensor& to) {
  Tensor out = as_signed(to);
  at::where_out(out, chosen, as_signed(from), as_signed(otherwise));
}

// `scalar` as one pixel of the image `like`, on its device.
Tensor pixel_of(const char* op, const char* name, c10::ArrayRef<double> scalar,
                const Tensor& like) {
  const int64_t channels = like.size(2);
  // OpenCV's scalars have four numbers, whatever the channels.
  const auto most = static_cast<size_t>(std::max<int64_t>(channels, 4));
  require(!scalar.empty() && scalar.size() <= most, op, name, " must have 1 to ", most,
          " numbers, but got ", scalar.size());
  const Tensor numbers = at::zeros({channels}, at::kDouble);
  std::copy_n(scalar.begin(), std::min<size_t>(scalar.size(), channels),
              numbers.mutable_data_ptr<double>());
  const Tensor rounded = at::empty({channels}, like.scalar_type());
  scale_into(numbers, rounded, {});
  // A copy from pageable memory has read its source when it returns.
  return rounded.to(like.device(), like.scalar_type(), /*non_blocking=*/true);
}

// An image of one colour, which stores a single row.
Tensor repeated(const Tensor& pixel, const Format& format) {
  return pixel.expand({format.cols, -1}).contiguous().unsqueeze(0).expand({format.rows, -1, -1});
}

}  // namespace

void GpuMat::upload(const Tensor& host, const OptionalStream& stream) {
  const bool placed = device_ || !stream;
  Call call("upload", placed ? device() : stream->device(), stream);
  const Tensor from = host_pixels("upload", host);
  call.use("arr", from, /*writing=*/false);
  call.write(*this, Format::of(from),
             [&](const Tensor& out) { out.copy_(from, /*non_blocking=*/true); });
  call.finish();
}

void GpuMat::download(const Tensor& host, const OptionalStream& stream) const {
  Call call("download", device(), stream);
  const Tensor from = call.read("the mat", *this);
  const Tensor to = host_pixels("download", host);
  require(Format::of(to) == Format::of(from), "download", "dst must be ", Format::of(from),
          ", but got ", Format::of(to));
  call.use("dst", host, /*writing=*/true);
  const bool overlapping = Access(from, /*writing=*/false).overlaps(Access(to, /*writing=*/true));
  // Any other array is filled by the host, which has to wait for the pixels first.
  to.copy_(overlapping ? from.clone() : from, /*non_blocking=*/to.is_contiguous());
  call.finish();
}

Tensor GpuMat::download(const OptionalStream& stream) const {
  const PlainDispatch plain;
  // Only a copy to pinned memory lets the caller go on.
  const bool pinned = stream && device().is_cuda();
  Tensor host =
      at::empty({rows(), cols(), type_.channels}, at::dtype(type_.dtype).pinned_memory(pinned));
  download(host, stream);
  return host;
}

GpuMat GpuMat::clone() const {
  if (!pixels_.defined()) return *this;
  GpuMat copy;
  copy_to(copy);
  return copy;
}

void GpuMat::copy_to(GpuMat& dst, const GpuMat& mask, const OptionalStream& stream) const {
  Call call("copyTo", device(), stream);
  const Tensor from = call.read("src", *this);
  const Format format = Format::of(from);
  if (mask.empty()) {
    call.write(dst, format, [&](const Tensor& out) { copy_pixels(from, out); });
  } else {
    const Tensor chosen = chosen_by(call, "copyTo", mask, format);
    const Tensor otherwise = call.fits(dst, format) ? dst.pixels_ : at::zeros({1}, from.options());
    call.write(dst, format, [&](const Tensor& out) { choose(chosen, from, otherwise, out); });
  }
  call.finish();
}

void GpuMat::set_to(c10::ArrayRef<double> scalar, const GpuMat& mask,
                    const OptionalStream& stream) {
  Call call("setTo", device(), stream);
  require(pixels_.defined(), "setTo", "the mat must hold pixels, but got an empty mat");
  const Tensor pixel = pixel_of("setTo", "scalar", scalar, pixels_);
  const Format format = Format::of(pixels_);
  const Tensor chosen = mask.empty() ? Tensor() : chosen_by(call, "setTo", mask, format);
  call.write(*this, format, [&](const Tensor& out) {
    if (chosen.defined()) return choose(chosen, pixel, pixels_, out);
    copy_pixels(repeated(pixel, format), out);
  });
  call.finish();
}

void copy_make_border(const GpuMat& src, GpuMat& dst, Margins margins, c10::ArrayRef<double> value,
                      const OptionalStream& stream) {
  constexpr const char* kOp = "copyMakeBorder";
  for (const int64_t margin : {margins.top, margins.bottom, margins.left, margins.right}) {
    require(margin >= 0 && margin <= INT32_MAX, kOp, "top, bottom, left and right must be 0 to ",
            INT32_MAX, ", but got ", margin);
  }
  Call call(kOp, src.device(), stream);
  const Tensor from = call.read("src", src);
  const Tensor pixel = pixel_of(kOp, "value", value, from);
  const Rect inner{margins.left, margins.top, src.cols(), src.rows()};
  const Format format{margins.top + inner.height + margins.bottom,
                      margins.left + inner.width + margins.right, src.type()};
  call.write(dst, format, [&](const Tensor& out) {
    const auto part = [](const Tensor& image, const Rect& rect) {
      return image.narrow(0, rect.y, rect.height).narrow(1, rect.x, rect.width);
    };
    const Tensor constant = repeated(pixel, format);
    for (const Rect& side : {Rect{0, 0, format.cols, margins.top},
                             Rect{0, inner.y + inner.height, format.cols, margins.bottom},
                             Rect{0, inner.y, margins.left, inner.height},
                             Rect{inner.x + inner.width, inner.y, margins.right, inner.height}}) {
      if (side.width > 0 && side.height > 0) copy_pixels(part(constant, side), part(out, side));
    }
    if (from.numel() > 0) copy_pixels(from, part(out, inner));
  });
  call.finish();
}

}  // namespace warpbox::gpumat
