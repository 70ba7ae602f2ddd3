// invert_neighbors.
#include "bridge/autograd.h"
#include "bridge/define.h"
#include "bridge/execute.h"
#include "points/flex/arguments.h"

namespace warpbox {
namespace {

Tensor invert_neighbors(const Tensor& neighbors, c10::SymInt points) {
  const Checks checks("invert_neighbors", "neighbors", neighbors);
  checks.rank("neighbors", neighbors, "[B, K, M]", 3);
  check_neighbors(checks, neighbors, neighbors.sym_size(0));
  if (!expect(points.sym_ge(0))) checks.fail_value("points", "not be negative", c10::str(points));
  Tensor inverse =
      allocate({neighbors.sym_size(0), inverse_length(neighbors, points)}, at::kInt, neighbors);
  if (nothing_to_compute(inverse)) return inverse;

  const Graph graph =
      checked_graph(checks, neighbors, points.expect_int(), /*reversed=*/true, std::nullopt);
  if (graph.edges_per_cloud() > INT32_MAX) {
    checks.fail("neighbors", "have under 2**31 edges in each cloud",
                c10::str(graph.edges_per_cloud()));
  }
  if (neighbors.numel() == 0 || graph.points == 0) {
    inverse.zero_().slice(1, graph.points + 1).fill_(-1);
  } else {
    execute(inverse.device(), InvertNeighbors{graph, mutable_view_of<2>(inverse)});
  }
  return inverse;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(warpbox, library) {
  define<invert_neighbors>(library, "invert_neighbors(Tensor neighbors, SymInt points) -> Tensor");
}

TORCH_LIBRARY_IMPL(warpbox, Autograd, library) { never_differentiate(library, "invert_neighbors"); }

}  // namespace warpbox
