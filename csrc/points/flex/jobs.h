// The work that the flex operators hand to their kernels. No job is empty.
//
// Flex-convolution is from Groh, Wieschollek and Lensch, "Flex-Convolution: Million-Scale
// Point-Cloud Learning Beyond Grid-Worlds" (ACCV 2018). Each of B clouds has N points and M centres
// in Dp dimensions. An edge joins a centre to one of its K neighbouring points, and carries C
// channels of features f from its source to its target. The result has D channels.
//
// An edge's weights are linear in its offset d (point minus centre), so the sum over a target's
// edges can be taken before any weight is applied:
//
//   Σ f · (bias + Σ_a d[a] theta[a]) = Σ_a (Σ d[a] f) · theta[a] + (Σ f) · bias
//
// The Dp + 1 sums in brackets on the right are the target's moments. The convolution, its transpose
// and all their gradients are matrix products with those.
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
  // Sources are points and targets are centres, unless the graph is reversed.
  bool reversed;
  // What InvertNeighbors gives, or absent. Its shape is right, but its contents may be anything.
  View<2> inverse = {};

  WARPBOX_INLINE int64_t edges_per_cloud() const { return neighbors.size[1] * neighbors.size[2]; }
  WARPBOX_INLINE int64_t edges() const { return batches() * edges_per_cloud(); }
  WARPBOX_INLINE int64_t batches() const { return neighbors.size[0]; }
  WARPBOX_INLINE int64_t sources() const { return reversed ? neighbors.size[1] : points; }
  WARPBOX_INLINE int64_t targets() const { return reversed ? points : neighbors.size[1]; }
};

// Looks for an index outside [-1, N). CUDA asserts; the CPU stores one in `found`. CUDA's other
// kernels also assert as they read each index.
struct FindBadNeighbor {
  Graph graph;
  int64_t* found;
};
WARPBOX_DECLARE_KERNELS(FindBadNeighbor);

// For each point, lists the centres that name it, in ascending order and with repeats. The format
// is compressed sparse row (CSR). A cloud's row holds N + 1 starts, then the lists one after
// another, then -1 for each edge that is padding. Point p's list runs from start p to start p + 1.
struct InvertNeighbors {
  Graph graph;
  MutableView<2> inverse;  // [B, N + 1 + M · K], dense, int32; on the CPU it may be int64
};
WARPBOX_DECLARE_KERNELS(InvertNeighbors);

// What a kernel needs in order to compute each target's moments.
struct Moments {
  Graph graph;
  View<3> features;  // [B, sources, C]
  // Both float or both double, or absent for Dp = 0. An offset is point minus centre.
  View<3> positions = {};  // [B, N, Dp]
  View<3> centres = {};    // [B, M, Dp]

  WARPBOX_INLINE int64_t channels() const { return features.size[2]; }
  WARPBOX_INLINE int dims() const { return static_cast<int>(positions.size[2]); }
};

// out = moments · weights, where the weights are theta's Dp matrices stacked above bias.
struct Convolve {
  Moments moments;
  View<3> theta;       // [Dp, C, D], of any floating-point dtype
  View<2> bias;        // [C, D], likewise
  MutableView<3> out;  // [B, targets, D], of the features' dtype
};
WARPBOX_DECLARE_KERNELS(Convolve);

// out = Σ over targets of the outer product of their moments and their row of `other`.
struct WeightGradient {
  Moments moments;
  View<3> other;       // [B, targets, D], of the features' dtype
  MutableView<3> out;  // [Dp + 1, C, D], dense, float unless the features are double
};
WARPBOX_DECLARE_KERNELS(WeightGradient);

// out[a] = (Σ over sources of features) · theta[a] · other, for each target and axis a. It is
// negated if the targets are centres, because an offset is point minus centre.
struct PositionGradient {
  Moments sums;        // with Dp = 0
  View<3> theta;       // [Dp, C, D]
  View<3> other;       // [B, targets, D], of the features' dtype
  MutableView<3> out;  // [B, targets, Dp], float unless the features are double
};
WARPBOX_DECLARE_KERNELS(PositionGradient);

// For each centre and channel, the greatest of its neighbours' features, and the point that has it.
// `values` and `argmax` are dense, and stored in the same way.
struct Pool {
  Graph graph;
  View<3> features;       // [B, N, C]
  MutableView<3> values;  // [B, M, C]
  MutableView<3> argmax;  // [B, M, C], int32
};
WARPBOX_DECLARE_KERNELS(Pool);

// Each point and channel sums the gradients of the maxima that it supplied.
struct PoolBackward {
  Graph graph;                   // reversed
  View<3> grad_values;           // [B, M, C]
  View<3> argmax;                // [B, M, C], int32
  MutableView<3> grad_features;  // [B, N, C], dense
};
WARPBOX_DECLARE_KERNELS(PoolBackward);

}  // namespace warpbox
