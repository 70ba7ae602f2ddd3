// flex_conv, its transpose, and the two other operators of which all their derivatives are made.
#include "bridge/define.h"
#include "bridge/execute.h"
#include "points/flex/autocast.h"
#include "points/flex/geometry.h"
#include "points/flex/operators.h"

namespace warpbox {
namespace {

Checks check_features(const char* op, const Tensor& features) {
  const Checks checks(op, "features", features);
  checks.floating("features", features);
  checks.rank("features", features, "[B, C, points]", 3);
  return checks;
}

void check_theta(const Checks& checks, const Tensor& theta, const Tensor& features) {
  checks.floating("theta", theta);
  checks.rank("theta", theta, "[Dp, Din, Dout]", 3);
  checks.size("theta", theta, "[Dp, Din, Dout]", 1, features.sym_size(1));
}

}  // namespace

template <bool kTransposed>
Tensor convolve(const Tensor& features, const Tensor& positions, const Tensor& neighbors,
                const Tensor& theta, const Tensor& bias, const std::optional<Tensor>& query,
                const std::optional<Tensor>& inverse) {
  const Checks checks = check_features(kTransposed ? "flex_conv_transpose" : "flex_conv", features);
  Geometry geometry(checks, features.sym_size(0), positions, neighbors, query, inverse);
  geometry.check_features("features", features, /*at_centres=*/kTransposed);
  check_theta(checks, theta, features);
  checks.size("theta", theta, "[Dp, Din, Dout]", 0, geometry.dims());
  checks.floating("bias", bias);
  checks.shape("bias", bias, theta.sym_sizes().slice(1));

  Tensor out = allocate_like(features, theta.sym_size(2), geometry.count(!kTransposed),
                             features.scalar_type());
  if (out.is_meta()) return out;
  const std::optional<Moments> moments = geometry.moments(features, kTransposed);
  if (!moments || out.numel() == 0) return out.zero_();
  execute(out.device(),
          Convolve{*moments, view_of<3>(theta), view_of<2>(bias), mutable_point_view(out)});
  return out;
}
template Convolution convolve<false>;
template Convolution convolve<true>;

Tensor weight_gradient(const Tensor& features, const Tensor& other, const Tensor& positions,
                       const Tensor& neighbors, const std::optional<Tensor>& query,
                       const std::optional<Tensor>& inverse) {
  const Checks checks = check_features("_flex_weight_gradient", features);
  Geometry geometry(checks, features.sym_size(0), positions, neighbors, query, inverse);
  geometry.check_features("features", features, /*at_centres=*/false);
  checks.typed("other", other, {features.scalar_type()});
  geometry.check_features("other", other, /*at_centres=*/true);
  Tensor out = allocate({geometry.dims() + 1, features.sym_size(1), other.sym_size(1)},
                        real_type({features}), features);
  if (nothing_to_compute(out)) return out;
  const std::optional<Moments> moments = geometry.moments(features, /*reversed=*/false);
  if (!moments) return out.zero_();
  execute(out.device(), WeightGradient{*moments, point_view(other), mutable_view_of<3>(out)});
  return out;
}

Tensor position_gradient(const Tensor& features, const Tensor& other, const Tensor& neighbors,
                         const Tensor& theta, const std::optional<Tensor>& inverse) {
  const Checks checks = check_features("_flex_position_gradient", features);
  check_neighbors(checks, neighbors, features.sym_size(0));
  check_inverse(checks, inverse, neighbors, features.sym_size(2));
  check_theta(checks, theta, features);
  checks.typed("other", other, {features.scalar_type()});
  checks.shape("other", other, {features.sym_size(0), theta.sym_size(2), neighbors.sym_size(2)});
  Tensor out =
      allocate({features.sym_size(0), theta.sym_size(0), features.sym_size(2) + other.sym_size(2)},
               real_type({features}), features);
  if (nothing_to_compute(out)) return out;

  const int64_t points = features.size(2);
  Graph graph = checked_graph(checks, neighbors, points, /*reversed=*/false, inverse);
  if (features.numel() == 0 || other.numel() == 0 || neighbors.numel() == 0) return out.zero_();
  // First the centres' gradients. Then the points', along the same edges the other way.
  execute(out.device(), PositionGradient{{graph, point_view(features)},
                                         view_of<3>(theta),
                                         point_view(other),
                                         mutable_point_view(out).sliced(1, points, other.size(2))});
  graph.reversed = true;
  execute(out.device(), PositionGradient{{graph, point_view(other)},
                                         view_of<3>(theta).transposed(),
                                         point_view(features),
                                         mutable_point_view(out).sliced(1, 0, points)});
  return out;
}

TORCH_LIBRARY_FRAGMENT(warpbox, library) {
  define<convolve<false>>(
      library,
      "flex_conv(Tensor features, Tensor positions, Tensor neighbors, "
      "Tensor theta, Tensor bias, Tensor? query=None, Tensor? inverse=None) -> Tensor");
  define<convolve<true>>(
      library,
      "flex_conv_transpose(Tensor features, Tensor positions, Tensor neighbors, "
      "Tensor theta, Tensor bias, Tensor? query=None, Tensor? inverse=None) -> Tensor");
  define<weight_gradient>(library,
                          "_flex_weight_gradient(Tensor features, Tensor other, Tensor positions, "
                          "Tensor neighbors, Tensor? query, Tensor? inverse=None) -> Tensor");
  define<position_gradient>(library,
                            "_flex_position_gradient(Tensor features, Tensor other, "
                            "Tensor neighbors, Tensor theta, Tensor? inverse=None) -> Tensor");
}

TORCH_LIBRARY_IMPL(warpbox, AutocastCPU, library) { register_autocast<at::kCPU>(library); }
TORCH_LIBRARY_IMPL(warpbox, AutocastCUDA, library) { register_autocast<at::kCUDA>(library); }

}  // namespace warpbox
