// Finding each target's sources: a centre's neighbour list, or in a reversed graph a point's
// inverse list. With these a kernel gathers and never scatters, so it needs no atomics and its sums
// have a fixed order.
#pragma once

#include <cstdint>

#include "core/indices.h"
#include "points/flex/jobs.h"

namespace warpbox {

// For each point of each cloud, the centres that name it, in ascending order and with repeats. The
// format is compressed sparse row (CSR): point p's list is centres[starts[p] .. starts[p + 1]).
struct InverseLists {
  const int64_t* starts = nullptr;  // [B * N + 1]
  const int32_t* centres = nullptr;
};

InverseLists inverse_lists(Portable, const Graph&);
InverseLists inverse_lists(Avx2, const Graph&);
InverseLists inverse_lists(Avx512, const Graph&);
InverseLists inverse_lists(Cuda, const Graph&);

// 0 <= index < count in one comparison: as an unsigned number, a negative index is huge.
WARPBOX_INLINE bool in_range(int64_t index, int64_t count) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(count);
}

WARPBOX_INLINE Indices neighbors_of(const View<3>& neighbors, int64_t batch, int64_t centre) {
  const bool wide = neighbors.dtype == DType::kInt64;
  const void* first = wide ? static_cast<const void*>(neighbors.at<int64_t>(batch, centre))
                           : neighbors.at<int32_t>(batch, centre);
  return {first, neighbors.stride[2], neighbors.size[2], wide};
}

struct SourceLists {
  Graph graph;
  InverseLists inverse;

  // An entry is padding unless it is `in_range` of graph.sources().
  WARPBOX_INLINE Indices of(int64_t batch, int64_t target) const {
    if (!graph.reversed) return neighbors_of(graph.neighbors, batch, target);
    const int64_t* start = inverse.starts + batch * graph.points + target;
    return {inverse.centres + start[0], 1, start[1] - start[0], false};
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

template <class Backend>
SourceLists source_lists(Backend backend, const Graph& graph) {
  return {graph, graph.reversed ? inverse_lists(backend, graph) : InverseLists{}};
}

}  // namespace warpbox
