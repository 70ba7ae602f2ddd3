// Checking neighbour lists, and building their inverse lists, in CUDA. The inverse lists come from
// a stable sort of the edges by their point.
#include "points/flex/lists.h"

#include <cstdint>

#include "core/cuda/launch.h"
#include "core/math.h"
#include "core/tiles.h"
#include "points/flex/cuda_checks.h"

namespace warpbox {
namespace {

// A thread checks one edge.
WARPBOX_KERNEL check_kernel(const Graph graph) {
  if (thread_in_grid() < graph.edges()) checked_point(graph, thread_in_grid());
}

// Edges sort by cloud and then by point, with padding as point N. Keys begin at the least int32, so
// that there are enough of them.
__device__ __forceinline__ int32_t key_of(const Graph& graph, int64_t batch, int64_t point) {
  return static_cast<int32_t>(INT32_MIN + batch * (graph.points + 1) + point);
}

// A thread checks one edge and writes its sort key.
WARPBOX_KERNEL key_kernel(const Graph graph, int32_t* keys) {
  const int64_t edge = thread_in_grid();
  if (edge >= graph.edges()) return;
  const int64_t point = checked_point(graph, edge);
  keys[edge] = key_of(graph, edge / graph.edges_per_cloud(),
                      in_range(point, graph.points) ? point : graph.points);
}

// A thread writes one number of the result: a list's start, which it finds by binary search, or the
// centre of a sorted edge.
WARPBOX_KERNEL list_kernel(const InvertNeighbors job, const int32_t* sorted_keys,
                           const int64_t* order) {
  const Graph& graph = job.graph;
  const int64_t batch = thread_in_grid() / job.inverse.size[1];
  const int64_t item = thread_in_grid() % job.inverse.size[1];
  if (batch >= graph.batches()) return;
  const int64_t first_edge = batch * graph.edges_per_cloud();
  int64_t number = -1;
  if (item <= graph.points) {
    const int32_t wanted = key_of(graph, batch, item);
    const Indices keys{sorted_keys + first_edge, 1, graph.edges_per_cloud(), false};
    number = keys.partition_point([wanted](int64_t key) { return key < wanted; });
  } else if (const int64_t edge = first_edge + item - (graph.points + 1);
             sorted_keys[edge] != key_of(graph, batch, graph.points)) {
    number = (order[edge] - first_edge) / graph.neighbors.size[2];
  }
  *job.inverse.at<int32_t>(batch, item) = static_cast<int32_t>(number);
}

}  // namespace

void run(Cuda cuda, const FindBadNeighbor& job) {
  launch(check_kernel, ceil_div(job.graph.edges(), kBlockThreads), kBlockThreads, 0, cuda.stream,
         job.graph);
}

void run(Cuda cuda, const InvertNeighbors& job) {
  const int64_t edges = job.graph.edges();
  auto* keys = cuda.workspace->allocate<int32_t>(edges);
  auto* sorted_keys = cuda.workspace->allocate<int32_t>(edges);
  auto* order = cuda.workspace->allocate<int64_t>(edges);
  launch(key_kernel, ceil_div(edges, kBlockThreads), kBlockThreads, 0, cuda.stream, job.graph,
         keys);
  // It refuses more edges than an int32 can count.
  cuda.workspace->sort(dense_view(keys, DType::kInt32, edges), sorted_keys, order);
  launch(list_kernel, ceil_div(job.inverse.size[0] * job.inverse.size[1], kBlockThreads),
         kBlockThreads, 0, cuda.stream, job, sorted_keys, order);
}

}  // namespace warpbox
