// What the flex operators' arguments have in common. Tensors are [B, C, points]; the kernels'
// views are [B, points, C].
#pragma once

#include "bridge/checks.h"
#include "bridge/execute.h"
#include "points/flex/jobs.h"

namespace warpbox {

inline View<3> point_view(const Tensor& tensor) { return view_of<3>(tensor).transposed(); }

inline MutableView<3> mutable_point_view(const Tensor& tensor) {
  return mutable_view_of<3>(tensor).transposed();
}

// An uninitialised [B, channels, points] tensor. If `like` is stored point by point (each point's
// channels adjacent in memory), so is this.
inline Tensor allocate_like(const Tensor& like, const c10::SymInt& channels,
                            const c10::SymInt& points, at::ScalarType type) {
  const Shape shape{like.sym_size(0), channels, points};
  const bool by_point = TORCH_GUARD_OR_FALSE(like.sym_size(1).sym_eq(1)) ||
                        TORCH_GUARD_OR_FALSE(like.sym_stride(1).sym_le(like.sym_stride(2)));
  if (!by_point) return allocate(shape, type, like);
  return allocate(shape, {points * channels, 1, channels}, type, like);
}

// Checks the type and the shape [B, K, M] of `neighbors`, but not its values.
inline void check_neighbors(const Checks& checks, const Tensor& neighbors,
                            const c10::SymInt& batches) {
  checks.typed("neighbors", neighbors, {at::kInt, at::kLong});
  checks.rank("neighbors", neighbors, "[B, K, M]", 3);
  checks.size("neighbors", neighbors, "[B, K, M]", 0, batches);
}

// The length of a cloud's row of inverse lists.
inline c10::SymInt inverse_length(const Tensor& neighbors, const c10::SymInt& points) {
  return points + 1 + neighbors.sym_size(1) * neighbors.sym_size(2);
}

inline void check_inverse(const Checks& checks, const std::optional<Tensor>& inverse,
                          const Tensor& neighbors, const c10::SymInt& points) {
  if (!inverse) return;
  checks.typed("inverse", *inverse, {at::kInt, at::kLong});
  checks.shape("inverse", *inverse, {neighbors.sym_size(0), inverse_length(neighbors, points)});
}

// Reads `neighbors`, so not for Meta tensors. Raises if an index is neither a point nor -1. On CUDA
// the kernel that follows asserts that, unless there are no points and so no such kernel.
inline Graph checked_graph(const Checks& checks, const Tensor& neighbors, int64_t points,
                           bool reversed, const std::optional<Tensor>& inverse) {
  const Graph graph{point_view(neighbors), points, reversed,
                    view_of<2>(inverse.value_or(Tensor()))};
  checks.fits_int32("neighbors", graph.batches() * std::max(graph.sources(), graph.targets()));
  if (neighbors.numel() == 0 || (neighbors.is_cuda() && points > 0)) return graph;
  int64_t bad = -1;
  execute(neighbors.device(), FindBadNeighbor{graph, &bad});
  if (bad != -1) {
    checks.fail_index("neighbors", c10::str("lie in [0, ", points, ") or be -1"), c10::str(bad));
  }
  return graph;
}

}  // namespace warpbox
