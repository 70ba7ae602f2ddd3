// flex_pool and its derivatives.
#include <tuple>

#include "bridge/autograd.h"
#include "bridge/define.h"
#include "bridge/execute.h"
#include "points/flex/arguments.h"

namespace warpbox {
namespace {

std::tuple<Tensor, Tensor> flex_pool(const Tensor& features, const Tensor& neighbors,
                                     const std::optional<Tensor>& inverse) {
  const Checks checks("flex_pool", "features", features);
  checks.floating("features", features);
  checks.rank("features", features, "[B, C, N]", 3);
  check_neighbors(checks, neighbors, features.sym_size(0));
  check_inverse(checks, inverse, neighbors, features.sym_size(2));
  const c10::SymInt channels = features.sym_size(1);
  Tensor values = allocate_like(features, channels, neighbors.sym_size(2), features.scalar_type());
  Tensor argmax = allocate_like(features, channels, neighbors.sym_size(2), at::kInt);
  if (values.is_meta()) return {values, argmax};

  const Graph graph =
      checked_graph(checks, neighbors, features.size(2), /*reversed=*/false, inverse);
  if (features.numel() == 0 || neighbors.numel() == 0) return {values.zero_(), argmax.fill_(-1)};
  execute(values.device(), Pool{graph, point_view(features), mutable_point_view(values),
                                mutable_point_view(argmax)});
  return {values, argmax};
}

Tensor flex_pool_backward(const Tensor& grad, const Tensor& argmax, const Tensor& neighbors,
                          c10::SymInt points, const std::optional<Tensor>& inverse) {
  const Checks checks("_flex_pool_backward", "grad", grad);
  checks.floating("grad", grad);
  checks.rank("grad", grad, "[B, C, M]", 3);
  checks.typed("argmax", argmax, {at::kInt});
  checks.shape("argmax", argmax, grad.sym_sizes());
  check_neighbors(checks, neighbors, grad.sym_size(0));
  checks.size("neighbors", neighbors, "[B, K, M]", 2, grad.sym_size(2));
  check_inverse(checks, inverse, neighbors, points);
  Tensor out = allocate_like(grad, grad.sym_size(1), points, grad.scalar_type());
  if (nothing_to_compute(out)) return out;

  const Graph graph = checked_graph(checks, neighbors, out.size(2), /*reversed=*/true, inverse);
  if (neighbors.numel() == 0) return out.zero_();
  execute(out.device(),
          PoolBackward{graph, point_view(grad), point_view(argmax), mutable_point_view(out)});
  return out;
}

constexpr Operator<flex_pool> kPool{"flex_pool"};
constexpr Operator<flex_pool_backward> kPoolBackward{"_flex_pool_backward"};

void differentiate_pool(torch::Library& library) {
  differentiate(
      library, kPool,
      [](const Tensor& /*values*/, const Tensor& argmax, const Tensor& features,
         const Tensor& neighbors, const std::optional<Tensor>& inverse) {
        return std::tuple(argmax, neighbors, features.sym_size(2), inverse);
      },
      [](const Tensor& grad, auto /*needed*/, const Tensor& argmax, const Tensor& neighbors,
         const auto& points, const auto& inverse) {
        return Gradients{kPoolBackward(grad, argmax, neighbors, points, inverse)};
      });
  // The backward sends each gradient to the point that had the maximum, so its own backward is a
  // gather from those points.
  differentiate(
      library, kPoolBackward,
      [](const Tensor& /*out*/, const Tensor& /*grad*/, const Tensor& argmax,
         const Tensor& /*neighbors*/, const c10::SymInt& /*points*/,
         const std::optional<Tensor>& /*inverse*/) { return std::tuple(argmax); },
      [](const Tensor& grad, auto /*needed*/, const Tensor& argmax) {
        const Tensor fetched = grad.gather(2, argmax.clamp_min(0).to(at::kLong));
        return Gradients{fetched.masked_fill(argmax.lt(0), 0)};
      });
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(warpbox, library) {
  define<flex_pool>(
      library,
      "flex_pool(Tensor features, Tensor neighbors, Tensor? inverse=None) -> (Tensor, Tensor)");
  define<flex_pool_backward>(library,
                             "_flex_pool_backward(Tensor grad, Tensor argmax, Tensor neighbors, "
                             "SymInt points, Tensor? inverse=None) -> Tensor");
}

TORCH_LIBRARY_IMPL(warpbox, Autograd, library) { differentiate_pool(library); }

}  // namespace warpbox
