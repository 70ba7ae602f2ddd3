#include "points/flex/arguments.h"

#include <algorithm>

#include "bridge/execute.h"

namespace warpbox {

Tensor allocate_like(const Tensor& like, const c10::SymInt& channels, const c10::SymInt& points,
                     at::ScalarType type) {
  const Shape shape{like.sym_size(0), channels, points};
  const bool by_point = TORCH_GUARD_OR_FALSE(like.sym_size(1).sym_eq(1)) ||
                        TORCH_GUARD_OR_FALSE(like.sym_stride(1).sym_le(like.sym_stride(2)));
  if (!by_point) return allocate(shape, type, like);
  return allocate(shape, {points * channels, 1, channels}, type, like);
}

void check_neighbors(const Checks& checks, const Tensor& neighbors, const c10::SymInt& batches) {
  checks.typed("neighbors", neighbors, {at::kInt, at::kLong});
  checks.rank("neighbors", neighbors, "[B, K, M]", 3);
  checks.size("neighbors", neighbors, "[B, K, M]", 0, batches);
}

Graph checked_graph(const Checks& checks, const Tensor& neighbors, int64_t points, bool inverted) {
  const Graph graph{point_view(neighbors), points, inverted};
  checks.fits_int32("neighbors", graph.batches() * std::max(graph.sources(), graph.targets()));
  if (neighbors.numel() == 0) return graph;
  int64_t bad = -1;
  execute(neighbors.device(), FindBadNeighbor{graph, &bad});
  if (bad != -1) {
    checks.fail_index("neighbors", c10::str("lie in [0, ", points, ") or be -1"), c10::str(bad));
  }
  return graph;
}

}  // namespace warpbox
