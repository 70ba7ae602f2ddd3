// The derivatives of flex-convolution, of every order.
//
// Give each point j a vector at_points[j] and each centre m a vector at_centres[m]. With d the
// offset of j from m, and a an axis, sum over every centre and each of its neighbours:
//
//   S = Σ at_points[j] · (bias + Σ_a d[a] theta[a]) · at_centres[m]
//
// Each of the four operators is a partial derivative of this one number: flex_conv by at_centres,
// its transpose by at_points, and the other two by the weights and by the positions. S is linear in
// each of these (in the positions, once bias is 0). So an operator's backward puts the incoming
// gradient in its output's place in S and takes the other partial derivatives, which are the same
// four operators again.
#include <ATen/ops/zeros.h>

#include "points/flex/operators.h"

namespace warpbox {
namespace {

// The variables of S, or its derivatives by them. With no query, the centres are the points.
struct Variables {
  Tensor at_points, at_centres;
  Tensor positions;
  std::optional<Tensor> query;
  Tensor theta, bias;
};

// Which partial derivatives to compute. `geometry` is positions and query.
struct Wanted {
  bool at_points, at_centres, geometry, weights;
};

std::pair<Tensor, Tensor> points_and_centres(const Tensor& both, const c10::SymInt& points) {
  return {both.slice_symint(2, 0, points), both.slice_symint(2, points)};
}

std::pair<Tensor, Tensor> theta_and_bias(const Tensor& both) {
  return {both.slice(0, 0, -1), both.select(0, -1)};
}

Variables partials(const Variables& variables, const Tensor& neighbors,
                   const std::optional<Tensor>& inverse, Wanted wanted) {
  const auto& [at_points, at_centres, positions, query, theta, bias] = variables;
  Variables by;
  if (wanted.at_points) {
    by.at_points =
        kConvTranspose(at_centres, positions, neighbors, theta.mT(), bias.mT(), query, inverse);
  }
  if (wanted.at_centres)
    by.at_centres = kConv(at_points, positions, neighbors, theta, bias, query, inverse);
  if (wanted.weights) {
    std::tie(by.theta, by.bias) = theta_and_bias(
        kWeightGradient(at_points, at_centres, positions, neighbors, query, inverse));
  }
  if (wanted.geometry) {
    const auto [points, centres] = points_and_centres(
        kPositionGradient(at_points, at_centres, neighbors, theta, inverse), at_points.sym_size(2));
    by.positions = query ? points : points.add(centres);
    if (query) by.query = centres;
  }
  return by;
}

template <bool kTransposed>
Gradients convolve_backward(const Tensor& grad, std::array<bool, 7> needed, const Tensor& features,
                            const Tensor& positions, const Tensor& neighbors, const Tensor& theta,
                            const Tensor& bias, const std::optional<Tensor>& query,
                            const std::optional<Tensor>& inverse) {
  const auto [of_features, of_positions, of_neighbors, of_theta, of_bias, of_query, of_inverse] =
      needed;
  // The transpose has the same S, with the two sides exchanged and the weights transposed.
  const auto oriented = [](const Tensor& weights) {
    return kTransposed && weights.defined() ? weights.mT() : weights;
  };
  const Variables by = partials({kTransposed ? grad : features, kTransposed ? features : grad,
                                 positions, query, oriented(theta), oriented(bias)},
                                neighbors, inverse,
                                {.at_points = of_features && !kTransposed,
                                 .at_centres = of_features && kTransposed,
                                 .geometry = of_positions || of_query,
                                 .weights = of_theta || of_bias});
  const Tensor& by_features = kTransposed ? by.at_centres : by.at_points;
  return {by_features,        by.positions,      {},
          oriented(by.theta), oriented(by.bias), by.query.value_or(Tensor())};
}

Gradients weight_gradient_backward(const Tensor& grad, std::array<bool, 6> needed,
                                   const Tensor& features, const Tensor& other,
                                   const Tensor& positions, const Tensor& neighbors,
                                   const std::optional<Tensor>& query,
                                   const std::optional<Tensor>& inverse) {
  const auto [of_features, of_other, of_positions, of_neighbors, of_query, of_inverse] = needed;
  const auto [theta, bias] = theta_and_bias(grad);
  const Variables by = partials({features, other, positions, query, theta, bias}, neighbors,
                                inverse, {of_features, of_other, of_positions || of_query, false});
  return {by.at_points, by.at_centres, by.positions, {}, by.query.value_or(Tensor())};
}

Gradients position_gradient_backward(const Tensor& grad, std::array<bool, 5> needed,
                                     const Tensor& features, const Tensor& other,
                                     const Tensor& neighbors, const Tensor& theta,
                                     const std::optional<Tensor>& inverse) {
  const auto [of_features, of_other, of_neighbors, of_theta, of_inverse] = needed;
  const auto [positions, query] = points_and_centres(grad, features.sym_size(2));
  const Tensor bias = at::zeros_symint(theta.sym_sizes().slice(1), theta.options());
  const Variables by = partials({features, other, positions, query, theta, bias}, neighbors,
                                inverse, {of_features, of_other, false, of_theta});
  return {by.at_points, by.at_centres, {}, by.theta};
}

}  // namespace

TORCH_LIBRARY_IMPL(warpbox, Autograd, library) {
  differentiate(library, kConv, kSaveArguments, convolve_backward<false>);
  differentiate(library, kConvTranspose, kSaveArguments, convolve_backward<true>);
  differentiate(library, kWeightGradient, kSaveArguments, weight_gradient_backward);
  differentiate(library, kPositionGradient, kSaveArguments, position_gradient_backward);
}

}  // namespace warpbox
