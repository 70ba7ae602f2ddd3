// The tensor operators on mats.
#include "gpumat/operators.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include "gpumat/call.h"
#include "gpumat/errors.h"
#include "image/scale.h"

namespace warpbox::gpumat {
namespace {

// Trailing arguments that are left out take their defaults.
Tensor dispatch(const char* name, torch::jit::Stack stack) {
  const auto op =
      c10::Dispatcher::singleton().findSchemaOrThrow(c10::str("warpbox::", name).c_str(), "");
  op.schema().checkAndNormalizeInputs(stack);
  op.callBoxed(stack);
  return stack[0].toTensor();
}

void scale_as(const char* op, const GpuMat& src, GpuMat& dst, const ScaleArguments& arguments,
              const OptionalStream& stream) {
  Call call(op, src.device(), stream);
  const Tensor from = call.read("src", src);
  const ScaleOptions options{
      arguments.scale, arguments.bias, arguments.bias_after_scale,
      parse_activation(Checks("gpumat.scale", "src", from), arguments.activation),
      arguments.negative_slope};
  Format format = Format::of(from);
  format.type.dtype =
      arguments.dtype.value_or(from.is_floating_point() ? from.scalar_type() : at::kFloat);
  call.write(
      dst, format, [&](const Tensor& out) { scale_into(from, out, options); },
      Call::Sharing::kSameElements);
  call.finish();
}

void convolve(const char* op, const FlexArguments& arguments, GpuMat& dst,
              const OptionalStream& stream) {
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
  const Tensor result =
      dispatch(op, {features, positions, neighbors, theta.unflatten(0, {dims, channels}), bias});
  call.write_matrix(dst, result[0].t());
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
  const Tensor result =
      dispatch("box_iou", {call.read_matrix("boxes1", boxes1), call.read_matrix("boxes2", boxes2),
                           arguments.fmt, arguments.kind, arguments.aligned, arguments.eps});
  call.write_matrix(dst, arguments.aligned ? result.unsqueeze(1) : result);
  call.finish();
}

void flex_conv(const FlexArguments& arguments, GpuMat& dst, const OptionalStream& stream) {
  convolve("flex_conv", arguments, dst, stream);
}

void flex_conv_transpose(const FlexArguments& arguments, GpuMat& dst,
                         const OptionalStream& stream) {
  convolve("flex_conv_transpose", arguments, dst, stream);
}

}  // namespace warpbox::gpumat
