// Checking neighbour lists, and building their inverse lists, in CUDA. The inverse lists come from
// a stable sort of the edges by their point.
#include "points/flex/lists.h"

#include <cstdint>

#include "core/cuda/launch.h"
#include "core/math.h"
#include "core/tiles.h"

namespace warpbox {
namespace {

// The point that an edge names. Edges are numbered as in a dense [B, M, K] array.
__device__ __forceinline__ int64_t point_of_edge(const View<3>& neighbors, int64_t edge) {
  const int64_t line = edge / neighbors.size[2];
  const int64_t batch = line / neighbors.size[1];
  return neighbors_of(neighbors, batch,
                      line - batch * neighbors.size[1])[edge - line * neighbors.size[2]];
}

// A thread checks one edge.
WARPBOX_KERNEL check_kernel(const View<3> neighbors, int64_t edges, int64_t points) {
  if (thread_in_grid() >= edges) return;
  const int64_t index = point_of_edge(neighbors, thread_in_grid());
  if (index < -1 || index >= points) device_fail("warpbox: neighbors must lie in [-1, N)");
}

// A thread writes one edge's sort key: its point's number among all clouds. Padding sorts last.
WARPBOX_KERNEL key_kernel(const Graph graph, int64_t edges, int32_t* keys) {
  const int64_t edge = thread_in_grid();
  if (edge >= edges) return;
  const int64_t point = point_of_edge(graph.neighbors, edge);
  const int64_t batch = edge / (graph.neighbors.size[1] * graph.neighbors.size[2]);
  keys[edge] = in_range(point, graph.points) ? static_cast<int32_t>(batch * graph.points + point)
                                             : INT32_MAX;
}

// Thread i writes the centre of sorted edge i, and finds the start of point i's list by binary
// search.
WARPBOX_KERNEL list_kernel(const Graph graph, const Indices sorted_keys, const int64_t* order,
                           int64_t* starts, int32_t* centres) {
  const int64_t item = thread_in_grid();
  if (item < sorted_keys.size) {
    centres[item] =
        static_cast<int32_t>(order[item] / graph.neighbors.size[2] % graph.neighbors.size[1]);
  }
  if (item <= graph.batches() * graph.points) {
    starts[item] = sorted_keys.partition_point([item](int64_t key) { return key < item; });
  }
}

int64_t edge_count(const Graph& graph) {
  return graph.batches() * graph.neighbors.size[1] * graph.neighbors.size[2];
}

}  // namespace

void run(Cuda cuda, const FindBadNeighbor& job) {
  // Any order will do, so let adjacent threads read adjacent memory (coalesced access).
  const View<3>& given = job.graph.neighbors;
  const int64_t edges = edge_count(job.graph);
  launch(check_kernel, ceil_div(edges, kBlockThreads), kBlockThreads, 0, cuda.stream,
         given.stride[1] < given.stride[2] ? given.transposed() : given, edges, job.graph.points);
}

InverseLists inverse_lists(Cuda cuda, const Graph& graph) {
  const int64_t edges = edge_count(graph);
  const int64_t start_count = graph.batches() * graph.points + 1;
  auto* keys = cuda.workspace->allocate<int32_t>(edges);
  auto* sorted_keys = cuda.workspace->allocate<int32_t>(edges);
  auto* order = cuda.workspace->allocate<int64_t>(edges);
  auto* starts = cuda.workspace->allocate<int64_t>(start_count);
  launch(key_kernel, ceil_div(edges, kBlockThreads), kBlockThreads, 0, cuda.stream, graph, edges,
         keys);
  cuda.workspace->sort(dense_view(keys, DType::kInt32, edges), sorted_keys, order);
  int32_t* centres = keys;  // The unsorted keys are no longer needed.
  launch(list_kernel, ceil_div(max(edges, start_count), kBlockThreads), kBlockThreads, 0,
         cuda.stream, graph, {sorted_keys, 1, edges, false}, order, starts, centres);
  return {starts, centres};
}

}  // namespace warpbox
