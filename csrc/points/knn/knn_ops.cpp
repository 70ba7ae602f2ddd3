// knn and spatial_order. Autocast leaves them alone: positions keep their precision.
#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <tuple>

#include "bridge/autograd.h"
#include "bridge/checks.h"
#include "bridge/define.h"
#include "bridge/execute.h"
#include "points/knn/arguments.h"

namespace warpbox {
namespace {

void check_batch(const Checks& checks, const char* name, const std::optional<Tensor>& ids,
                 const Tensor& positions) {
  if (!ids) return;
  check_ids(checks, name, *ids, positions);
  if (nothing_to_compute(*ids)) return;
  int64_t place = 0;
  execute(ids->device(), FindUnsortedId{view_of<1>(*ids), &place});
  if (place != 0) fail_unsorted(checks, name, *ids, place);
}

// The least squared distance whose root is not less than `radius`. Rounding may make that differ
// from the radius squared, and the distances that knn returns must compare as it promises.
template <class Real>
double squared_radius(Real radius) {
  using Limits = std::numeric_limits<Real>;
  if (radius == 0) return 0;
  Real limit = std::max(radius * radius, Limits::min());
  while (limit > Limits::min() && std::sqrt(limit) >= radius) limit = std::nextafter(limit, Real{});
  while (std::sqrt(limit) < radius) limit = std::nextafter(limit, Limits::infinity());
  return limit;
}

std::tuple<Tensor, Tensor> knn(const Tensor& positions, c10::SymInt k,
                               const std::optional<Tensor>& query,
                               const std::optional<Tensor>& batch,
                               const std::optional<Tensor>& query_batch,
                               std::optional<double> radius) {
  const Checks checks("knn", "positions", positions);
  check_positions(checks, positions);
  if (!expect(k.sym_ge(0))) checks.fail_value("k", "not be negative", c10::str(k));
  if (radius && (*radius < 0 || std::isnan(*radius)))
    checks.fail_value("radius", "be 0 or more", c10::str(*radius));
  const Tensor& centres = query ? *query : positions;
  checks.floating("query", centres);
  checks.rank("query", centres, "[B, Dp, M]", 3);
  checks.size("query", centres, "[B, Dp, M]", 0, positions.sym_size(0));
  checks.size("query", centres, "[B, Dp, M]", 1, positions.sym_size(1));
  if (query_batch.has_value() != (query && batch)) {
    checks.fail_value("query_batch", "be given if and only if both query and batch are",
                      query_batch ? "a tensor" : "None");
  }
  check_batch(checks, "batch", batch, positions);
  check_batch(checks, "query_batch", query_batch, centres);

  // Stored point by point, which is how the flex operators read them.
  const at::ScalarType real = real_type({positions, centres});
  const Shape shape{positions.sym_size(0), k, centres.sym_size(2)};
  const Shape strides{k * shape[2], 1, k};
  Tensor neighbors = allocate(shape, strides, at::kInt, positions);
  Tensor distances = allocate(shape, strides, real, positions);
  if (!nothing_to_compute(neighbors)) {
    checks.fits_int32("positions", positions.size(0) * positions.size(2));
    checks.fits_int32("query", centres.size(0) * centres.size(2));
    if (positions.numel() == 0) {
      neighbors.fill_(-1);
      distances.fill_(std::numeric_limits<double>::infinity());
    } else {
      const Tensor points = positions.to(real);
      const Tensor queries = query ? query->to(real) : Tensor();
      Knn job{clouds_of(points, batch), clouds_of(queries, query_batch),
              mutable_view_of<3>(neighbors).transposed(),
              mutable_view_of<3>(distances).transposed()};
      if (radius) {
        job.squared_radius = real == at::kDouble ? squared_radius(*radius)
                                                 : squared_radius(static_cast<float>(*radius));
      }
      execute(points.device(), job);
    }
  }
  if (real == positions.scalar_type()) return {neighbors, distances};
  return {neighbors, allocate(shape, strides, positions.scalar_type(), positions).copy_(distances)};
}

Tensor spatial_order(const Tensor& positions, const std::optional<Tensor>& batch) {
  const Checks checks("spatial_order", "positions", positions);
  check_positions(checks, positions);
  check_batch(checks, "batch", batch, positions);
  Tensor order = allocate({positions.sym_size(0), positions.sym_size(2)}, at::kLong, positions);
  if (nothing_to_compute(order)) return order;
  checks.fits_int32("positions", order.numel());
  const Tensor points = positions.to(real_type({positions}));
  execute(points.device(), SpatialOrder{clouds_of(points, batch), mutable_view_of<2>(order)});
  return order;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(warpbox, library) {
  define<knn>(library,
              "knn(Tensor positions, SymInt k, Tensor? query=None, Tensor? batch=None, "
              "Tensor? query_batch=None, float? radius=None) -> (Tensor, Tensor)");
  define<spatial_order>(library, "spatial_order(Tensor positions, Tensor? batch=None) -> Tensor");
}

TORCH_LIBRARY_IMPL(warpbox, Autograd, library) {
  never_differentiate(library, "knn");
  never_differentiate(library, "spatial_order");
}

}  // namespace warpbox
