// Finding each target's sources: a centre's neighbour list, or in a reversed graph a point's
// inverse list. With these a kernel gathers and never scatters, so it needs no atomics and its sums
// have a fixed order.
#pragma once

#include <cstdint>

#include "core/indices.h"
#include "core/math.h"
#include "points/flex/jobs.h"

namespace warpbox {

// 0 <= index < count in one comparison: as an unsigned number, a negative index is huge.
WARPBOX_INLINE bool in_range(int64_t index, int64_t count) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(count);
}

// `count` indices from `first` on, along the last dimension at `line`.
template <int kRank, class... Index>
WARPBOX_INLINE Indices indices_from(const View<kRank>& view, int64_t first, int64_t count,
                                    Index... line) {
  const bool wide = view.dtype == DType::kInt64;
  const void* data = wide ? static_cast<const void*>(view.template at<int64_t>(line..., first))
                          : view.template at<int32_t>(line..., first);
  return {data, view.stride[kRank - 1], count, wide};
}

WARPBOX_INLINE Indices neighbors_of(const View<3>& neighbors, int64_t batch, int64_t centre) {
  return indices_from(neighbors, 0, neighbors.size[2], batch, centre);
}

struct SourceLists {
  Graph graph;

  // An entry is padding unless it is `in_range` of graph.sources().
  WARPBOX_INLINE Indices of(int64_t batch, int64_t target) const {
    if (!graph.reversed) return neighbors_of(graph.neighbors, batch, target);
    // Clamping keeps a wrong inverse from leading out of bounds.
    const Indices row = indices_from(graph.inverse, 0, graph.inverse.size[1], batch);
    const int64_t edges = graph.edges_per_cloud();
    const int64_t begin = min(max<int64_t>(row[target], 0), edges);
    const int64_t end = min(max(row[target + 1], begin), edges);
    return indices_from(graph.inverse, graph.points + 1 + begin, end - begin, batch);
  }

  // A target without sources does not affect the result, so its NaNs must not reach a gradient.
  WARPBOX_INLINE bool has_sources(int64_t batch, int64_t target) const {
    const Indices list = of(batch, target);
    for (int64_t k = 0; k < list.size; ++k) {
      if (in_range(list[k], graph.sources())) return true;
    }
    return false;
  }
};

// Builds the inverse lists if they are needed and were not given.
template <class Backend>
SourceLists source_lists(Backend backend, Graph graph) {
  if (!graph.reversed || graph.inverse) return {graph};
  const DType dtype = graph.edges_per_cloud() > INT32_MAX ? DType::kInt64 : DType::kInt32;
  const int64_t length = graph.points + 1 + graph.edges_per_cloud();
  void* data = backend.workspace->allocate_bytes(graph.batches() * length * element_size(dtype));
  const MutableView<2> inverse = dense_view(data, dtype, graph.batches(), length);
  run(backend, InvertNeighbors{graph, inverse});
  graph.inverse = inverse;
  return {graph};
}

}  // namespace warpbox
