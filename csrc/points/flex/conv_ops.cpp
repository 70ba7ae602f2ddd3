// flex_conv, its transpose, and the two other operators of which all their derivatives are made.
#include <ATen/autocast_mode.h>

#include <optional>

#include "bridge/define.h"
#include "bridge/execute.h"
#include "points/flex/arguments.h"
#include "points/flex/operators.h"

namespace warpbox {
namespace {

// The points, the centres and which are whose neighbours, with shapes checked.
class Geometry {
 public:
  Geometry(const Checks& checks, const c10::SymInt& batches, const Tensor& positions,
           const Tensor& neighbors, const std::optional<Tensor>& query)
      : checks_(checks),
        positions_(positions),
        centres_(query.value_or(positions)),
        neighbors_(neighbors) {
    checks.floating("positions", positions);
    checks.rank("positions", positions, "[B, Dp, N]", 3);
    checks.size("positions", positions, "[B, Dp, N]", 0, batches);
    if (query) {
      checks.floating("query", *query);
      checks.rank("query", *query, "[B, Dp, M]", 3);
      checks.size("query", *query, "[B, Dp, M]", 0, batches);
      checks.size("query", *query, "[B, Dp, M]", 1, dims());
    }
    check_neighbors(checks, neighbors, batches);
    checks.size("neighbors", neighbors, "[B, K, M]", 2, centres_.sym_size(2));
  }

  c10::SymInt dims() const { return positions_.sym_size(1); }
  c10::SymInt count(bool of_centres) const {
    return (of_centres ? centres_ : positions_).sym_size(2);
  }

  void check_features(const char* name, const Tensor& features, bool at_centres) const {
    const char* pattern = at_centres ? "[B, C, M]" : "[B, C, N]";
    checks_.rank(name, features, pattern, 3);
    checks_.size(name, features, pattern, 0, positions_.sym_size(0));
    checks_.size(name, features, pattern, 2, count(at_centres));
  }

  // Empty if no feature goes anywhere.
  std::optional<Moments> moments(const Tensor& features, bool inverted) {
    const Graph graph = checked_graph(checks_, neighbors_, positions_.size(2), inverted);
    if (features.numel() == 0 || neighbors_.numel() == 0 || graph.points == 0) return std::nullopt;
    if (positions_.size(1) == 0) return Moments{graph, point_view(features)};
    const at::ScalarType type = real_type({positions_, centres_});
    positions_ = positions_.to(type);
    centres_ = centres_.to(type);
    return Moments{graph, point_view(features), point_view(positions_), point_view(centres_)};
  }

 private:
  Checks checks_;
  Tensor positions_;
  Tensor centres_;
  Tensor neighbors_;
};

Checks check_features(const char* op, const Tensor& features) {
  const Checks checks(op, "features", features);
  checks.floating("features", features);
  checks.rank("features", features, "[B, C, points]", 3);
  return checks;
}

void check_theta(const Checks& checks, const Tensor& theta, const Geometry& geometry,
                 const Tensor& features) {
  checks.floating("theta", theta);
  checks.rank("theta", theta, "[Dp, Din, Dout]", 3);
  checks.size("theta", theta, "[Dp, Din, Dout]", 0, geometry.dims());
  checks.size("theta", theta, "[Dp, Din, Dout]", 1, features.sym_size(1));
}

// `features` belong to the points and `other` to the centres.
Geometry check_both_sides(const Checks& checks, const Tensor& features, const Tensor& other,
                          const Tensor& positions, const Tensor& neighbors,
                          const std::optional<Tensor>& query) {
  Geometry geometry(checks, features.sym_size(0), positions, neighbors, query);
  geometry.check_features("features", features, /*at_centres=*/false);
  checks.typed("other", other, {features.scalar_type()});
  geometry.check_features("other", other, /*at_centres=*/true);
  return geometry;
}

// Only the features are cast. Positions keep their precision, and kernels convert the weights.
template <c10::DeviceType kDevice>
void autocast_features(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  c10::IValue& features = *(stack->end() - std::ssize(op.schema().arguments()));
  features = at::autocast::cached_cast(at::autocast::get_autocast_dtype(kDevice),
                                       features.toTensor(), kDevice);
  op.callBoxed(stack);
}

template <c10::DeviceType kDevice>
void register_autocast(torch::Library& library) {
  for (const char* op : {"flex_conv", "flex_conv_transpose"}) {
    library.impl(op, torch::CppFunction::makeFromBoxedFunction<&autocast_features<kDevice>>());
  }
}

}  // namespace

template <bool kTransposed>
Tensor convolve(const Tensor& features, const Tensor& positions, const Tensor& neighbors,
                const Tensor& theta, const Tensor& bias, const std::optional<Tensor>& query) {
  const Checks checks = check_features(kTransposed ? "flex_conv_transpose" : "flex_conv", features);
  Geometry geometry(checks, features.sym_size(0), positions, neighbors, query);
  geometry.check_features("features", features, /*at_centres=*/kTransposed);
  check_theta(checks, theta, geometry, features);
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
                       const Tensor& neighbors, const std::optional<Tensor>& query) {
  const Checks checks = check_features("_flex_weight_gradient", features);
  Geometry geometry = check_both_sides(checks, features, other, positions, neighbors, query);
  Tensor out = allocate({geometry.dims() + 1, features.sym_size(1), other.sym_size(1)},
                        real_type({features}), features);
  if (nothing_to_compute(out)) return out;
  out.zero_();
  if (const std::optional<Moments> moments = geometry.moments(features, /*inverted=*/false)) {
    execute(out.device(), WeightGradient{*moments, point_view(other), mutable_view_of<3>(out)});
  }
  return out;
}

Tensor position_gradient(const Tensor& features, const Tensor& other, const Tensor& neighbors,
                         const Tensor& theta) {
  const Checks checks = check_features("_flex_position_gradient", features);
  check_neighbors(checks, neighbors, features.sym_size(0));
  checks.floating("theta", theta);
  checks.rank("theta", theta, "[Dp, Din, Dout]", 3);
  checks.size("theta", theta, "[Dp, Din, Dout]", 1, features.sym_size(1));
  checks.typed("other", other, {features.scalar_type()});
  checks.shape("other", other, {features.sym_size(0), theta.sym_size(2), neighbors.sym_size(2)});
  Tensor out =
      allocate({features.sym_size(0), theta.sym_size(0), features.sym_size(2) + other.sym_size(2)},
               real_type({features}), features);
  if (nothing_to_compute(out)) return out;

  const int64_t points = features.size(2);
  Graph graph = checked_graph(checks, neighbors, points, /*inverted=*/false);
  if (features.numel() == 0 || other.numel() == 0 || neighbors.numel() == 0) return out.zero_();
  execute(out.device(), PositionGradient{{graph, point_view(features)},
                                         view_of<3>(theta),
                                         point_view(other),
                                         mutable_point_view(out).sliced(1, points, other.size(2))});
  graph.inverted = true;
  execute(out.device(), PositionGradient{{graph, point_view(other)},
                                         view_of<3>(theta).transposed(),
                                         point_view(features),
                                         mutable_point_view(out).sliced(1, 0, points)});
  return out;
}

TORCH_LIBRARY_FRAGMENT(warpbox, library) {
  define<convolve<false>>(library,
                          "flex_conv(Tensor features, Tensor positions, Tensor neighbors, "
                          "Tensor theta, Tensor bias, Tensor? query=None) -> Tensor");
  define<convolve<true>>(library,
                         "flex_conv_transpose(Tensor features, Tensor positions, Tensor neighbors, "
                         "Tensor theta, Tensor bias, Tensor? query=None) -> Tensor");
  define<weight_gradient>(library,
                          "_flex_weight_gradient(Tensor features, Tensor other, Tensor positions, "
                          "Tensor neighbors, Tensor? query) -> Tensor");
  define<position_gradient>(library,
                            "_flex_position_gradient(Tensor features, Tensor other, "
                            "Tensor neighbors, Tensor theta) -> Tensor");
}

TORCH_LIBRARY_IMPL(warpbox, AutocastCPU, library) { register_autocast<at::kCPU>(library); }
TORCH_LIBRARY_IMPL(warpbox, AutocastCUDA, library) { register_autocast<at::kCUDA>(library); }

}  // namespace warpbox
