// What the flex operators' arguments have in common. Tensors are [B, C, points]; the kernels'
// views are [B, points, C].
#pragma once

#include "bridge/checks.h"
#include "points/flex/jobs.h"

namespace warpbox {

inline View<3> point_view(const Tensor& tensor) { return view_of<3>(tensor).transposed(); }

inline MutableView<3> mutable_point_view(const Tensor& tensor) {
  return mutable_view_of<3>(tensor).transposed();
}

// An uninitialised [B, channels, points] tensor, stored point by point if `like` is.
Tensor allocate_like(const Tensor& like, const c10::SymInt& channels, const c10::SymInt& points,
                     at::ScalarType type);

// Checks the type and the shape [B, K, M] of `neighbors`, but not its values.
void check_neighbors(const Checks& checks, const Tensor& neighbors, const c10::SymInt& batches);

// For tensors with data. Raises, or on CUDA asserts, if an index is neither a point nor -1.
Graph checked_graph(const Checks& checks, const Tensor& neighbors, int64_t points, bool inverted);

}  // namespace warpbox
