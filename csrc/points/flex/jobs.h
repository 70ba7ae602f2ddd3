// The work that the flex operators hand to their kernels. No job is empty.
//
// Everything here moves features from source points to target points along neighbour lists.
// A target's moments are the sums over its sources of `[offset, 1] ⊗ features`: Dp + 1 rows of C
// numbers. The convolution, its transpose and all their gradients are products of those.
#pragma once

#include <cstdint>

#include "core/job.h"
#include "core/portability.h"
#include "core/view.h"

namespace warpbox {

// Each of M centres names K of N points. An index outside [0, N) is padding.
struct Graph {
  View<3> neighbors;  // [B, M, K], int32 or int64
  int64_t points;     // N
  // Whether sources are centres and targets are points, and not the other way round.
  bool inverted;

  WARPBOX_INLINE int64_t batches() const { return neighbors.size[0]; }
  WARPBOX_INLINE int64_t sources() const { return inverted ? neighbors.size[1] : points; }
  WARPBOX_INLINE int64_t targets() const { return inverted ? points : neighbors.size[1]; }
};

// Looks for an index outside [-1, N). CUDA asserts; the CPU stores one in `found`.
struct FindBadNeighbor {
  Graph graph;
  int64_t* found;
};
WARPBOX_DECLARE_KERNELS(FindBadNeighbor);

struct Moments {
  Graph graph;
  View<3> features;  // [B, sources, C]
  // Both float or both double, or absent for Dp = 0. An offset is point minus centre.
  View<3> positions = {};  // [B, N, Dp]
  View<3> centres = {};    // [B, M, Dp]

  WARPBOX_INLINE int64_t channels() const { return features.size[2]; }
  WARPBOX_INLINE int dims() const { return static_cast<int>(positions.size[2]); }
};

// out = moments · [theta; bias]
struct Convolve {
  Moments moments;
  View<3> theta;       // [Dp, C, D], of any floating-point dtype
  View<2> bias;        // [C, D], likewise
  MutableView<3> out;  // [B, targets, D], of the features' dtype
};
WARPBOX_DECLARE_KERNELS(Convolve);

// out += Σ over targets of momentsᵀ · other
struct WeightGradient {
  Moments moments;
  View<3> other;       // [B, targets, D], of the features' dtype
  MutableView<3> out;  // [Dp + 1, C, D], dense, float unless the features are double
};
WARPBOX_DECLARE_KERNELS(WeightGradient);

// out[a] = (Σ over sources of features) · theta[a] · other, negated if the targets are centres
struct PositionGradient {
  Moments sums;        // with Dp = 0
  View<3> theta;       // [Dp, C, D]
  View<3> other;       // [B, targets, D], of the features' dtype
  MutableView<3> out;  // [B, targets, Dp], float unless the features are double
};
WARPBOX_DECLARE_KERNELS(PositionGradient);

// `values` and `argmax` are dense, and stored in the same way.
struct Pool {
  Graph graph;
  View<3> features;       // [B, N, C]
  MutableView<3> values;  // [B, M, C]
  MutableView<3> argmax;  // [B, M, C], int32
};
WARPBOX_DECLARE_KERNELS(Pool);

struct PoolBackward {
  Graph graph;                   // inverted
  View<3> grad_values;           // [B, M, C]
  View<3> argmax;                // [B, M, C], int32
  MutableView<3> grad_features;  // [B, N, C], dense
};
WARPBOX_DECLARE_KERNELS(PoolBackward);

}  // namespace warpbox
