// Derivatives of every order.
//
// Each of the four operators is a partial derivative of one scalar, which is linear in the points'
// features, in the centres' features, in the weights, and (bias apart) in the positions:
//
//   S = Σ over centres m and their neighbours j of at_points[j] · (bias + Σ_a d[a] theta[a]) ·
//   at_centres[m]
//
// So an operator's backward puts the incoming gradient in its output's place in S, and takes the
// other partial derivatives.
#include <ATen/ops/zeros.h>

#include <optional>
#include <utility>

#include "adapter/autograd.h"

namespace warpbox {
namespace {

using at::Tensor;

struct Form {
  Tensor at_points, at_centres;
  Tensor positions, neighbors;
  std::optional<Tensor> query;
  Tensor theta, bias;

  Tensor by_points() const {
    return call("flex_conv_transpose",
                {at_centres, positions, neighbors, theta.mT(), bias.mT(), query})[0];
  }

  Tensor by_centres() const {
    return call("flex_conv", {at_points, positions, neighbors, theta, bias, query})[0];
  }

  std::pair<Tensor, Tensor> by_theta_and_bias() const {
    const Tensor both =
        call("_flex_weight_gradient", {at_points, at_centres, positions, neighbors, query})[0];
    return {both.slice(0, 0, -1), both.select(0, -1)};
  }

  std::pair<Tensor, Tensor> by_positions_and_query() const {
    const Tensor both =
        call("_flex_position_gradient", {at_points, at_centres, neighbors, theta})[0];
    auto [points, centres] = split_sides(both, at_points);
    return query ? std::pair(points, centres) : std::pair(points.add(centres), Tensor());
  }

  static std::pair<Tensor, Tensor> split_sides(const Tensor& both, const Tensor& at_points) {
    const c10::SymInt count = at_points.sym_size(2);
    return {both.slice_symint(2, 0, count), both.slice_symint(2, count)};
  }
};

std::optional<Tensor> optional_tensor(const c10::IValue& value) {
  return value.toOptional<Tensor>();
}

template <bool kTransposed>
Gradients convolve_backward(const Tensor& grad, const Values& saved,
                            const std::vector<bool>& needed) {
  enum : uint8_t { kFeatures, kPositions, kNeighbors, kTheta, kBias, kQuery };
  const auto oriented = [](const Tensor& weights) { return kTransposed ? weights.mT() : weights; };
  const Tensor& features = saved[kFeatures].toTensor();
  const Form form{kTransposed ? grad : features,    kTransposed ? features : grad,
                  saved[kPositions].toTensor(),     saved[kNeighbors].toTensor(),
                  optional_tensor(saved[kQuery]),   oriented(saved[kTheta].toTensor()),
                  oriented(saved[kBias].toTensor())};
  Gradients grads(needed.size());
  if (needed[kFeatures]) grads[kFeatures] = kTransposed ? form.by_centres() : form.by_points();
  if (needed[kTheta] || needed[kBias]) {
    const auto [theta, bias] = form.by_theta_and_bias();
    grads[kTheta] = oriented(theta);
    grads[kBias] = oriented(bias);
  }
  if (needed[kPositions] || needed[kQuery]) {
    std::tie(grads[kPositions], grads[kQuery]) = form.by_positions_and_query();
  }
  return grads;
}

Gradients weight_gradient_backward(const Tensor& grad, const Values& saved,
                                   const std::vector<bool>& needed) {
  enum : uint8_t { kFeatures, kOther, kPositions, kNeighbors, kQuery };
  const Form form{saved[kFeatures].toTensor(),
                  saved[kOther].toTensor(),
                  saved[kPositions].toTensor(),
                  saved[kNeighbors].toTensor(),
                  optional_tensor(saved[kQuery]),
                  grad.slice(0, 0, -1),
                  grad.select(0, -1)};
  Gradients grads(needed.size());
  if (needed[kFeatures]) grads[kFeatures] = form.by_points();
  if (needed[kOther]) grads[kOther] = form.by_centres();
  if (needed[kPositions] || needed[kQuery]) {
    std::tie(grads[kPositions], grads[kQuery]) = form.by_positions_and_query();
  }
  return grads;
}

Gradients position_gradient_backward(const Tensor& grad, const Values& saved,
                                     const std::vector<bool>& needed) {
  enum : uint8_t { kFeatures, kOther, kNeighbors, kTheta };
  const Tensor& theta = saved[kTheta].toTensor();
  const auto [positions, query] = Form::split_sides(grad, saved[kFeatures].toTensor());
  const Form form{saved[kFeatures].toTensor(),
                  saved[kOther].toTensor(),
                  positions,
                  saved[kNeighbors].toTensor(),
                  query,
                  theta,
                  at::zeros_symint(theta.sym_sizes().slice(1), theta.options())};
  Gradients grads(needed.size());
  if (needed[kFeatures]) grads[kFeatures] = form.by_points();
  if (needed[kOther]) grads[kOther] = form.by_centres();
  if (needed[kTheta]) grads[kTheta] = form.by_theta_and_bias().first;
  return grads;
}

}  // namespace

TORCH_LIBRARY_IMPL(warpbox, Autograd, library) {
  differentiate(library, "flex_conv", {.backward = convolve_backward<false>});
  differentiate(library, "flex_conv_transpose", {.backward = convolve_backward<true>});
  differentiate(library, "_flex_weight_gradient", {.backward = weight_gradient_backward});
  differentiate(library, "_flex_position_gradient", {.backward = position_gradient_backward});
}

}  // namespace warpbox
