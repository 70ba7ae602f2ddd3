// scale and its derivatives.
#include <ATen/ops/zeros_like.h>

#include <optional>
#include <string_view>

#include "adapter/autograd.h"
#include "adapter/define.h"
#include "adapter/execute.h"
#include "image/layout.h"
#include "image/scale.h"

namespace warpbox {

Activation parse_activation(const Checks& checks, std::string_view word) {
  return checks.one_of<Activation>("activation", word,
                                   {{"none", Activation::kNone},
                                    {"relu", Activation::kRelu},
                                    {"relu6", Activation::kRelu6},
                                    {"leaky_relu", Activation::kLeakyRelu}});
}

void scale_into(const Tensor& x, const Tensor& out, const ScaleOptions& options) {
  Spans spans = merged_spans(x, out);
  const int64_t run = take_dense_run(spans);
  // Short runs are not worth a loop each, unless `out` itself is made of them.
  constexpr int64_t kShortestRun = 16;
  if (!spans.empty() && (spans.size() > 2 || run < kShortestRun) &&
      out.is_non_overlapping_and_dense()) {
    return scale_into(stored_like(x, out), out, options);
  }
  spans.insert(spans.begin(), 2 - spans.size(), Span{});
  Scale job{options, view_of<3>(x), view_of<3>(out)};
  job.from = {job.from.data,
              job.from.dtype,
              {spans[0].size, spans[1].size, run},
              {spans[0].from_stride, spans[1].from_stride, 1}};
  job.to = {job.to.data,
            job.to.dtype,
            {spans[0].size, spans[1].size, run},
            {spans[0].to_stride, spans[1].to_stride, 1}};
  execute(out.device(), job);
}

namespace {

Tensor scale(const Tensor& x, const at::Scalar& factor, const at::Scalar& bias,
             bool bias_after_scale, std::string_view activation, const at::Scalar& negative_slope,
             std::optional<at::ScalarType> dtype) {
  const Checks checks("scale", "x", x);
  checks.real("x", x);
  const Activation function = parse_activation(checks, activation);
  if (factor.isComplex()) checks.fail_value("scale", "be a real number", "a complex one");
  if (bias.isComplex()) checks.fail_value("bias", "be a real number", "a complex one");
  if (negative_slope.isComplex()) {
    checks.fail_value("negative_slope", "be a real number", "a complex one");
  }
  const at::ScalarType type = dtype.value_or(x.is_floating_point() ? x.scalar_type() : at::kFloat);
  checks.real_dtype("dtype", type);
  Tensor out = allocate_in_order_of(x, type);
  if (nothing_to_compute(out)) return out;
  scale_into(
      x, out,
      {factor.toDouble(), bias.toDouble(), bias_after_scale, function, negative_slope.toDouble()});
  return out;
}

Tensor scale_backward(const Tensor& grad, const Tensor& x, const at::Scalar& factor,
                      const at::Scalar& bias, bool bias_after_scale, std::string_view activation,
                      const at::Scalar& negative_slope) {
  const Checks checks("_scale_backward", "x", x);
  checks.floating("x", x);
  checks.floating("grad", grad);
  checks.shape("grad", grad, x.sym_sizes());
  const Activation function = parse_activation(checks, activation);
  const at::ScalarType type = c10::promoteTypes(x.scalar_type(), grad.scalar_type());
  Tensor out = allocate_in_order_of(x, type);
  if (nothing_to_compute(out)) return out;

  const Tensor dense_x = stored_like(x.to(type), out);
  const Tensor dense_grad = stored_like(grad.to(type), out);
  const auto flat = [](const Tensor& tensor) {
    const View<1> view = view_of<1>(tensor);
    return dense_view(view.data, view.dtype, tensor.numel());
  };
  execute(out.device(), ScaleBackward{{factor.toDouble(), bias.toDouble(), bias_after_scale,
                                       function, negative_slope.toDouble()},
                                      flat(dense_x),
                                      flat(dense_grad),
                                      flat(out)});
  return out;
}

enum : uint8_t { kX, kScale, kBias, kBiasAfterScale, kActivation, kNegativeSlope, kDType };

// With no activation the gradient is another scale, for which x need not be kept.
Derivative scale_derivative() {
  return {.save =
              [](Values arguments, c10::ArrayRef<c10::IValue> /*outputs*/) {
                arguments[kDType] = arguments[kX].toTensor().scalar_type();
                if (arguments[kActivation].toStringView() == "none") arguments[kX] = c10::IValue();
                return arguments;
              },
          .backward =
              [](const Tensor& grad, Values saved, const std::vector<bool>& /*needed*/) {
                if (saved[kX].isNone()) {
                  saved[kX] = grad;
                  saved[kBias] = 0.0;
                  return call("scale", std::move(saved));
                }
                saved.pop_back();
                saved.emplace(saved.begin(), grad);
                return call("_scale_backward", std::move(saved));
              }};
}

// The backward is linear in its gradient, and piecewise constant in x.
Derivative scale_backward_derivative() {
  return {.save =
              [](Values arguments, c10::ArrayRef<c10::IValue> /*outputs*/) {
                arguments[0] = c10::IValue();
                return arguments;
              },
          .backward =
              [](const Tensor& grad, Values saved, const std::vector<bool>& needed) {
                saved[0] = grad;
                return Gradients{
                    needed[0] ? call("_scale_backward", std::move(saved))[0] : Tensor(),
                    needed[1] ? at::zeros_like(grad) : Tensor()};
              }};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(warpbox, library) {
  // Under `float`, a learnable tensor would be taken for a number and silently lose its gradient.
  define<scale>(
      library,
      "scale(Tensor x, Scalar scale=1.0, Scalar bias=0.0, bool bias_after_scale=True, "
      "str activation='none', Scalar negative_slope=0.01, ScalarType? dtype=None) -> Tensor");
  define<scale_backward>(library,
                         "_scale_backward(Tensor grad, Tensor x, Scalar scale, Scalar bias, "
                         "bool bias_after_scale, str activation, Scalar negative_slope) -> Tensor");
}

TORCH_LIBRARY_IMPL(warpbox, Autograd, library) {
  differentiate(library, "scale", scale_derivative());
  differentiate(library, "_scale_backward", scale_backward_derivative());
}

}  // namespace warpbox
