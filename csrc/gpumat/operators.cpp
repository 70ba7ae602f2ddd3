// The tensor operators on mats. Each reaches its kernels through its family's operators.h.
#include "gpumat/operators.h"

#include "boxes/operators.h"
#include "bridge/execute.h"
#include "denoise/operators.h"
#include "gpumat/call.h"
#include "gpumat/errors.h"
#include "images/color.h"
#include "images/operators.h"
#include "points/flex/operators.h"

namespace warpbox::gpumat {
namespace {

void scale_as(const char* op, const GpuMat& src, GpuMat& dst, const ScaleArguments& arguments,
              const OptionalStream& stream) {
  Call call(op, src.device(), stream);
  const Tensor from = call.read("src", src);
  const ScaleOptions options{
      arguments.scale, arguments.bias, arguments.bias_after_scale,
      parse_activation(Checks(qualified(op), "src", from), arguments.activation),
      arguments.negative_slope};
  Format format = Format::of(from);
  format.type.dtype = scale_result_type(from, arguments.dtype);
  call.write(
      dst, format, [&](const Tensor& out) { scale_into(from, out, options); },
      Call::Sharing::kSameElements);
  call.finish();
}

void convolve_mats(const char* op, Convolution* convolution, const FlexArguments& arguments,
                   GpuMat& dst, const OptionalStream& stream) {
  Call call(op, arguments.features.device(), stream);
  const auto cloud = [&](const char* name, const GpuMat& mat) {
    return call.read_matrix(name, mat).t().unsqueeze(0);
  };
  const Tensor features = cloud("features", arguments.features);
  const Tensor positions = cloud("positions", arguments.positions);
  const Tensor neighbors = cloud("neighbors", arguments.neighbors);
  const Tensor theta = call.read_matrix("theta", arguments.theta);
  const Tensor bias = call.read_matrix("bias", arguments.bias);
  const int64_t dims = positions.size(1);
  const int64_t channels = features.size(1);
  require(theta.size(0) == dims * channels, op, "theta must have Dp * Din = ", dims * channels,
          " rows, but got ", theta.size(0));
  const Tensor result = convolution(features, positions, neighbors,
                                    theta.unflatten(0, {dims, channels}), bias, {}, {});
  call.write_matrix(dst, result[0].t());
  call.finish();
}

void denoise(const char* op, const GpuMat& src, GpuMat& dst, const MeansOptions& options,
             const OptionalStream& stream) {
  Call call(op, src.device(), stream);
  const Tensor from = call.read("src", src);
  const Format format = Format::of(from);
  require(format.type.dtype == at::kByte && format.type.channels <= NonLocalMeans::kMostChannels,
          op, "src must be uint8 with 1 to 3 channels, but got ", format);
  const auto plan =
      plan_means(Checks(qualified(op), "src", from), "h", options, format.type.channels);
  call.write(dst, format, [&](const Tensor& out) {
    non_local_means_into(from.unsqueeze(0), out.unsqueeze(0), plan);
  });
  call.finish();
}

}  // namespace

void flip(const GpuMat& src, GpuMat& dst, int64_t flip_code, const OptionalStream& stream) {
  Call call("flip", src.device(), stream);
  const Tensor from = call.read("src", src);
  call.write(dst, Format::of(from),
             [&](const Tensor& out) { copy_pixels(from, out, flip_code <= 0, flip_code != 0); });
  call.finish();
}

void resize(const GpuMat& src, GpuMat& dst, int64_t rows, int64_t cols,
            const OptionalStream& stream) {
  constexpr const char* kOp = "resize";
  Call call(kOp, src.device(), stream);
  const Tensor from = call.read("src", src);
  const Checks checks(qualified(kOp), "src", from);
  checks.typed("src", from,
               {at::kByte, at::kUInt16, at::kShort, at::kHalf, at::kFloat, at::kDouble});
  require(!src.empty(), kOp, "src must hold pixels, but got ", Format::of(from));
  require(rows > 0 && cols > 0, kOp, "dsize must be positive, but got (", cols, ", ", rows, ")");
  check_resizable(checks, "src", src.rows(), src.cols());
  check_resizable(checks, "dsize", rows, cols);
  call.write(dst, {rows, cols, src.type()}, [&](const Tensor& out) { resize_pixels(from, out); });
  call.finish();
}

void cvt_color(const GpuMat& src, GpuMat& dst, int64_t code, const OptionalStream& stream) {
  struct Conversion {
    int from_channels, to_channels;
    bool swap_red_and_blue;
  };
  // In the order of OpenCV's codes.
  static constexpr Conversion kConversions[] = {
      {3, 4, false}, {4, 3, false}, {3, 4, true},  {4, 3, true},  {3, 3, true},  {4, 4, true},
      {3, 1, false}, {3, 1, true},  {1, 3, false}, {1, 4, false}, {4, 1, false}, {4, 1, true}};
  constexpr const char* kOp = "cvtColor";
  require(code >= 0 && code < std::ssize(kConversions), kOp,
          "code must convert between BGR, RGB, BGRA, RGBA and GRAY (0 to 11), but got ", code);
  const Conversion conversion = kConversions[code];
  Call call(kOp, src.device(), stream);
  const Tensor from = call.read("src", src);
  Checks(qualified(kOp), "src", from).typed("src", from, {at::kByte, at::kUInt16, at::kFloat});
  Format format = Format::of(from);
  // As in OpenCV, a source in colour may have alpha or not, whatever the code's name says.
  const bool from_grey = conversion.from_channels == 1;
  const int64_t channels = format.type.channels;
  require(from_grey ? channels == 1 : channels == 3 || channels == 4, kOp, "src must have ",
          from_grey ? "1 channel" : "3 or 4 channels", " for this code, but got ", format);
  format.type.channels = conversion.to_channels;
  call.write(dst, format, [&](const Tensor& out) {
    execute(out.device(),
            ConvertColor{view_of<3>(from), mutable_view_of<3>(out), conversion.swap_red_and_blue});
  });
  call.finish();
}

void scale(const GpuMat& src, GpuMat& dst, const ScaleArguments& arguments,
           const OptionalStream& stream) {
  scale_as("scale", src, dst, arguments, stream);
}

void GpuMat::convert_to(GpuMat& dst, c10::ScalarType dtype, double alpha, double beta,
                        const OptionalStream& stream) const {
  scale_as("convertTo", *this, dst, {.scale = alpha, .bias = beta, .dtype = dtype}, stream);
}

void box_iou(const GpuMat& boxes1, const GpuMat& boxes2, GpuMat& dst, const IouArguments& arguments,
             const OptionalStream& stream) {
  Call call("box_iou", boxes1.device(), stream);
  const Tensor first = call.read_matrix("boxes1", boxes1);
  const Tensor result =
      warpbox::box_iou(first, call.read_matrix("boxes2", boxes2), arguments.fmt, arguments.kind,
                       arguments.aligned, arguments.eps, /*detach_alpha=*/false);
  call.write_matrix(dst, arguments.aligned ? result.unsqueeze(1) : result);
  call.finish();
}

void flex_conv(const FlexArguments& arguments, GpuMat& dst, const OptionalStream& stream) {
  convolve_mats("flex_conv", convolve<false>, arguments, dst, stream);
}

void flex_conv_transpose(const FlexArguments& arguments, GpuMat& dst,
                         const OptionalStream& stream) {
  convolve_mats("flex_conv_transpose", convolve<true>, arguments, dst, stream);
}

void non_local_means(const GpuMat& src, GpuMat& dst, double h, Windows windows, int64_t border_mode,
                     const OptionalStream& stream) {
  constexpr const char* kOp = "nonLocalMeans";
  require(
      border_mode >= 0 && border_mode <= static_cast<int>(Border::kReflect101), kOp,
      "borderMode must be BORDER_CONSTANT, _REPLICATE, _REFLECT, _WRAP or _REFLECT_101, but got ",
      border_mode);
  denoise(kOp, src, dst,
          {h, windows.search_window, windows.block_size, static_cast<Border>(border_mode),
           /*weigh_distance=*/true},
          stream);
}

void fast_nl_means(const GpuMat& src, GpuMat& dst, double h, Windows windows,
                   const OptionalStream& stream) {
  denoise("fastNlMeansDenoising", src, dst, {h, windows.search_window, windows.block_size}, stream);
}

void fast_nl_means_colored(const GpuMat& src, GpuMat& dst, double h_luminance, double h_color,
                           Windows windows, const OptionalStream& stream) {
  constexpr const char* kOp = "fastNlMeansDenoisingColored";
  Call call(kOp, src.device(), stream);
  const Tensor from = call.read("src", src);
  const Format format = Format::of(from);
  require(format.type == Type{at::kByte, 3}, kOp, "src must be uint8 with 3 channels, but got ",
          format);
  const Checks checks(qualified(kOp), "src", from);
  const auto [search, block] = windows;
  const auto lightness = plan_means(checks, "h_luminance", {h_luminance, search, block}, 1);
  const auto colour = plan_means(checks, "photo_render", {h_color, search, block}, 2);
  call.write(dst, format, [&](const Tensor& out) {
    non_local_means_color_into(from.unsqueeze(0), out.unsqueeze(0), /*bgr=*/true, lightness,
                               colour);
  });
  call.finish();
}

}  // namespace warpbox::gpumat
