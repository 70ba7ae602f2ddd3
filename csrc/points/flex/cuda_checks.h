// Checking neighbour lists in CUDA. Kernels do it on the way, which saves a launch.
#pragma once

#include <cstdint>

#include "core/cuda/runtime.h"
#include "points/flex/lists.h"

namespace warpbox {

__device__ __forceinline__ void require_valid_neighbors(bool valid) {
  if (!valid) device_fail("warpbox: neighbors must lie in [-1, N)");
}

// The point that an edge names, or -1. Edges are numbered as in a dense [B, M, K] array.
__device__ __forceinline__ int64_t checked_point(const Graph& graph, int64_t edge) {
  const auto [batches, centres, per_centre] = graph.neighbors.size;
  const int64_t line = edge / per_centre;
  const int64_t point =
      neighbors_of(graph.neighbors, line / centres, line % centres)[edge % per_centre];
  require_valid_neighbors(point == -1 || in_range(point, graph.points));
  return point;
}

}  // namespace warpbox
