// knn and spatial_order. Autocast leaves them alone: positions keep their precision.
#include <limits>
#include <optional>
#include <tuple>

#include "bridge/autograd.h"
#include "bridge/checks.h"
#include "bridge/define.h"
#include "bridge/execute.h"
#include "points/knn/jobs.h"

namespace warpbox {
namespace {

void check_ids(const Checks& checks, const char* name, const Tensor& ids, const Tensor& positions) {
  checks.typed(name, ids, {at::kInt, at::kLong});
  checks.shape(name, ids, {positions.sym_size(2)});
  if (nothing_to_compute(ids)) return;
  int64_t place = 0;
  execute(ids.device(), FindUnsortedId{view_of<1>(ids), &place});
  if (place == 0) return;
  checks.fail_index(name, "be sorted",
                    c10::str(ids[place].item().toLong(), " after ", ids[place - 1].item().toLong(),
                             " at place ", place));
}

void check_positions(const Checks& checks, const Tensor& positions) {
  checks.floating("positions", positions);
  checks.rank("positions", positions, "[B, Dp, N]", 3);
  if (!expect(positions.sym_size(1).sym_gt(0))) {
    checks.fail("positions", "have shape [B, Dp, N] with Dp > 0", c10::str(positions.sym_sizes()));
  }
}

void check_batch(const Checks& checks, const std::optional<Tensor>& batch,
                 const Tensor& positions) {
  if (!batch) return;
  checks.size("positions", positions, "[1, Dp, N] (as batch is given)", 0, 1);
  check_ids(checks, "batch", *batch, positions);
}

Clouds clouds_of(const Tensor& positions, const std::optional<Tensor>& ids) {
  return {view_of<3>(positions).transposed(), view_of<1>(ids.value_or(Tensor()))};
}

std::tuple<Tensor, Tensor> knn(const Tensor& positions, c10::SymInt k,
                               const std::optional<Tensor>& query,
                               const std::optional<Tensor>& batch,
                               const std::optional<Tensor>& query_batch) {
  const Checks checks("knn", "positions", positions);
  check_positions(checks, positions);
  if (!expect(k.sym_ge(0))) checks.fail_value("k", "not be negative", c10::str(k));
  const Tensor& centres = query ? *query : positions;
  checks.floating("query", centres);
  checks.rank("query", centres, "[B, Dp, M]", 3);
  checks.size("query", centres, "[B, Dp, M]", 0, positions.sym_size(0));
  checks.size("query", centres, "[B, Dp, M]", 1, positions.sym_size(1));
  if (query_batch.has_value() != (query && batch)) {
    checks.fail_value("query_batch", "be given if and only if both query and batch are",
                      query_batch ? "a tensor" : "None");
  }
  check_batch(checks, batch, positions);
  if (query_batch) check_ids(checks, "query_batch", *query_batch, centres);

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
      execute(points.device(), Knn{clouds_of(points, batch), clouds_of(queries, query_batch),
                                   mutable_view_of<3>(neighbors).transposed(),
                                   mutable_view_of<3>(distances).transposed()});
    }
  }
  if (real == positions.scalar_type()) return {neighbors, distances};
  return {neighbors, allocate(shape, strides, positions.scalar_type(), positions).copy_(distances)};
}

Tensor spatial_order(const Tensor& positions, const std::optional<Tensor>& batch) {
  const Checks checks("spatial_order", "positions", positions);
  check_positions(checks, positions);
  check_batch(checks, batch, positions);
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
              "Tensor? query_batch=None) -> (Tensor, Tensor)");
  define<spatial_order>(library, "spatial_order(Tensor positions, Tensor? batch=None) -> Tensor");
}

TORCH_LIBRARY_IMPL(warpbox, Autograd, library) {
  never_differentiate(library, "knn");
  never_differentiate(library, "spatial_order");
}

}  // namespace warpbox
