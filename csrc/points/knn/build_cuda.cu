// Building a Tree in CUDA, a level at a time: find the nodes' bounding boxes, and then sort each
// node's points along its widest axis. One sort serves all the nodes of a level (a segmented sort).
#include <cstdint>
#include <utility>

#include "core/cuda/launch.h"
#include "core/cuda/reduce.h"
#include "core/tiles.h"
#include "points/knn/cuda_build.h"

namespace warpbox {
namespace {

constexpr int kLogWarp = 5;

// A thread copies one point from the input.
template <class Real>
WARPBOX_KERNEL load_kernel(const Tree<Real> tree, const Clouds clouds) {
  if (thread_in_grid() < tree.count) tree.load(clouds, static_cast<int32_t>(thread_in_grid()));
}

// A warp finds the bounding box and the least point of one node of `level`, by a warp reduction.
// Each lane reads one of the node's descendants `below` levels down. If `below` is 0, the node is a
// leaf and each lane reads one point.
template <class Real>
WARPBOX_KERNEL bound_kernel(const Tree<Real> tree, int level, int below) {
  const int64_t warp = thread_in_grid() / kWarpSize;
  const int lane = thread_in_block() % kWarpSize;
  if (warp >= 1 << level) return;
  const int64_t node = (1 << level) + warp;

  const bool leaf = below == 0;
  const int64_t item = leaf ? thread_in_grid() : (node << below) + lane;
  const bool counts = leaf ? item < tree.count && !is_nan(*tree.at(item)) : lane < 1 << below;
  for (int axis = 0; axis < tree.dims; ++axis) {
    const Real low =
        warp_min(counts ? (leaf ? tree.at(item) : tree.low(item))[axis] : kInfinity<Real>);
    const Real high =
        -warp_min(counts ? -(leaf ? tree.at(item) : tree.high(item))[axis] : kInfinity<Real>);
    if (lane == 0) {
      tree.low(node)[axis] = low;
      tree.high(node)[axis] = high;
    }
  }
  const int32_t least =
      warp_min(counts ? (leaf ? tree.points : tree.least_points)[item] : kNoPoint);
  if (lane == 0) tree.least_points[node] = least;
}

// A thread writes one point's sort key. The high half is the first place that its node and its
// cloud share, so that sorting moves it out of neither. The low half is its coordinate.
template <class Real>
WARPBOX_KERNEL key_kernel(const Tree<Real> tree, const Clouds clouds, int level, int64_t* keys) {
  if (thread_in_grid() >= tree.count) return;
  const auto place = static_cast<int32_t>(thread_in_grid());
  const int32_t node = (1 << level) + (place >> (tree.depth - level + tree.log_leaf));
  const int64_t first =
      max(tree.span(node, level).begin, cloud_span(clouds, cloud_id(clouds, place)).begin);
  keys[place] = first << 32 | tree.sort_key(node, tree.widest_axis(node), place);
}

// A thread moves one point to its sorted place.
template <class Real>
WARPBOX_KERNEL reorder_kernel(const Tree<Real> from, const int64_t* order, const Tree<Real> to) {
  const int64_t place = thread_in_grid();
  if (place >= to.count) return;
  const int64_t source = order[place];
  to.points[place] = from.points[source];
  for (int axis = 0; axis < to.dims; ++axis) to.at(place)[axis] = from.at(source)[axis];
}

// Bounds the nodes of `level`, from the leaves up, five levels at a step. The deeper boxes that
// this sets on the way are set again after the next sort.
template <class Real>
void bound_level(Cuda cuda, const Tree<Real>& tree, int level) {
  for (int current = tree.depth, below = 0;; current -= below) {
    launch(bound_kernel<Real>, ceil_div(int64_t{kWarpSize} << current, kBlockThreads),
           kBlockThreads, 0, cuda.stream, tree, current, below);
    if (current == level) return;
    below = min(current - level, kLogWarp);
  }
}

}  // namespace

template <class Real>
Tree<Real> build_tree(Cuda cuda, const Clouds& clouds) {
  Tree<Real> tree = allocate_tree<Real>(cuda, clouds, kLogWarp);
  Tree<Real> spare = tree;
  spare.coordinates = cuda.workspace->allocate<Real>(int64_t{tree.count} * tree.dims);
  spare.points = cuda.workspace->allocate<int32_t>(tree.count);
  auto* keys = cuda.workspace->allocate<int64_t>(tree.count);
  auto* sorted_keys = cuda.workspace->allocate<int64_t>(tree.count);
  auto* order = cuda.workspace->allocate<int64_t>(tree.count);

  const int64_t blocks = ceil_div<int64_t>(tree.count, kBlockThreads);
  launch(load_kernel<Real>, blocks, kBlockThreads, 0, cuda.stream, tree, clouds);
  for (int level = 0; level < tree.depth; ++level) {
    bound_level(cuda, tree, level);
    launch(key_kernel<Real>, blocks, kBlockThreads, 0, cuda.stream, tree, clouds, level, keys);
    cuda.workspace->sort(dense_view(keys, DType::kInt64, tree.count), sorted_keys, order);
    launch(reorder_kernel<Real>, blocks, kBlockThreads, 0, cuda.stream, tree, order, spare);
    std::swap(tree, spare);
  }
  bound_level(cuda, tree, tree.depth);
  return tree;
}

template Tree<float> build_tree(Cuda, const Clouds&);
template Tree<double> build_tree(Cuda, const Clouds&);

}  // namespace warpbox
