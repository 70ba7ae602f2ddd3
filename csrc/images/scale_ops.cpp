// scale and its derivatives.
#include <ATen/ops/zeros_like.h>

#include <optional>
#include <string_view>

#include "bridge/autograd.h"
#include "bridge/define.h"
#include "bridge/execute.h"
#include "images/layout.h"
#include "images/operators.h"

namespace warpbox {

Activation parse_activation(const Checks& checks, std::string_view word) {
  return checks.one_of<Activation>("activation", word,
                                   {{"none", Activation::kNone},
                                    {"relu", Activation::kRelu},
                                    {"relu6", Activation::kRelu6},
                                    {"leaky_relu", Activation::kLeakyRelu}});
}

at::ScalarType scale_result_type(const Tensor& x, std::optional<at::ScalarType> requested) {
  return requested.value_or(x.is_floating_point() ? x.scalar_type() : at::kFloat);
}

void scale_into(const Tensor& x, const Tensor& out, const ScaleOptions& options) {
  Spans spans = merged_spans(x, out);
  const int64_t segment = take_dense_segment(spans);
  // Short segments are not worth a loop each, unless `out` itself is made of them.
  constexpr int64_t kShortestSegment = 16;
  if (!spans.empty() && (spans.size() > 2 || segment < kShortestSegment) &&
      out.is_non_overlapping_and_dense()) {
    return scale_into(stored_like(x, out), out, options);
  }
  spans.insert(spans.begin(), 2 - spans.size(), Span{});
  const int64_t planes = spans[0].size;
  const int64_t rows = spans[1].size;
  execute(out.device(), Scale{options,
                              {x.const_data_ptr(),
                               view_of<1>(x).dtype,
                               {planes, rows, segment},
                               {spans[0].from_stride, spans[1].from_stride, 1}},
                              {out.mutable_data_ptr(),
                               view_of<1>(out).dtype,
                               {planes, rows, segment},
                               {spans[0].to_stride, spans[1].to_stride, 1}}});
}

namespace {

Tensor scale(const Tensor& x, const at::Scalar& factor, const at::Scalar& bias,
             bool bias_after_scale, std::string_view activation, const at::Scalar& negative_slope,
             std::optional<at::ScalarType> dtype) {
  const Checks checks("scale", "x", x);
  checks.numeric("x", x);
  const Activation function = parse_activation(checks, activation);
  if (factor.isComplex()) checks.fail_value("scale", "be a real number", "a complex one");
  if (bias.isComplex()) checks.fail_value("bias", "be a real number", "a complex one");
  if (negative_slope.isComplex()) {
    checks.fail_value("negative_slope", "be a real number", "a complex one");
  }
  const at::ScalarType type = scale_result_type(x, dtype);
  checks.numeric_dtype("dtype", type);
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
  const auto flat = [&](const auto& view) {
    return dense_view(view.data, view.dtype, out.numel());
  };
  execute(out.device(), ScaleBackward{{factor.toDouble(), bias.toDouble(), bias_after_scale,
                                       function, negative_slope.toDouble()},
                                      flat(view_of<1>(dense_x)),
                                      flat(view_of<1>(dense_grad)),
                                      flat(mutable_view_of<1>(out))});
  return out;
}

constexpr Operator<scale> kScale{"scale"};
constexpr Operator<scale_backward> kScaleBackward{"_scale_backward"};

// With no activation the gradient is another scale, for which x need not be kept.
auto save_scale(const Tensor& /*out*/, const Tensor& x, const at::Scalar& factor,
                const at::Scalar& bias, bool bias_after_scale, std::string_view activation,
                const at::Scalar& negative_slope, std::optional<at::ScalarType> /*dtype*/) {
  return std::tuple(activation == "none" ? std::nullopt : std::optional(x), x.scalar_type(), factor,
                    bias, bias_after_scale, activation, negative_slope);
}

Gradients scale_gradients(const Tensor& grad, std::array<bool, 1> /*needed*/,
                          const std::optional<Tensor>& x, at::ScalarType x_type,
                          const at::Scalar& factor, const at::Scalar& bias, bool bias_after_scale,
                          std::string_view activation, const at::Scalar& negative_slope) {
  if (!x) return {kScale(grad, factor, 0.0, bias_after_scale, activation, negative_slope, x_type)};
  return {kScaleBackward(grad, *x, factor, bias, bias_after_scale, activation, negative_slope)};
}

// The backward is linear in its gradient, and piecewise constant in x.
void differentiate_scale_backward(torch::Library& library) {
  differentiate(
      library, kScaleBackward,
      [](const Tensor& /*out*/, const Tensor& /*grad*/, const auto&... x_and_options) {
        return std::tie(x_and_options...);
      },
      [](const Tensor& grad, auto needed, const auto&... x_and_options) {
        const auto [of_grad, of_x] = needed;
        return Gradients{of_grad ? kScaleBackward(grad, x_and_options...) : Tensor(),
                         of_x ? at::zeros_like(grad) : Tensor()};
      });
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
  differentiate(library, kScale, save_scale, scale_gradients);
  differentiate_scale_backward(library);
}

}  // namespace warpbox
