// Building a Tree in CUDA, with one sort for up to 262,144 points and another for each factor of
// 128.
//
// The upper levels come from a sample sort (Frazer and McKellar, JACM 1970). A block builds the k-d
// tree of a sample, each point walks down it to a cell, and the points are sorted by their cells.
// The cells' order is a space-filling curve that follows the points' density. Unlike a grid's, it
// is not spoilt by outliers or clusters. Blocks then build the lower levels exactly, in shared
// memory (see cuda_subtree.h). Bounding boxes come last, from the leaves up.
#include <cstdint>
#include <utility>

#include "core/cuda/launch.h"
#include "core/tiles.h"
#include "points/knn/cuda_build.h"
#include "points/knn/cuda_subtree.h"

namespace warpbox {
namespace {

constexpr int kLogWarp = 5;
// A sample's tree has this many levels. Its cells are only roughly equal, so one sort settles
// fewer levels than that, and each node that it leaves is made of several cells.
constexpr int kSampleLevels = 9;
constexpr int kCells = 1 << kSampleLevels;
constexpr int kLevelsPerSort = kSampleLevels - 2;

// A node of a sample's tree. Equal coordinates go by place, so duplicates are divided too.
template <class Real>
struct alignas(16) Splitter {
  SortAxis<Real> axis;
  uint32_t key;
  int32_t place;
};

// A thread copies one point from the input.
template <class Real>
WARPBOX_KERNEL load_kernel(const Tree<Real> tree, const Clouds clouds) {
  if (thread_in_grid() < tree.count) tree.load(clouds, static_cast<int32_t>(thread_in_grid()));
}

// A warp bounds nodes by a butterfly reduction. Each lane starts with the value of the node `item`,
// and after each step it has the least value under the next ancestor.
template <class T, class Store>
__device__ __forceinline__ void reduce_upwards(T value, int64_t item, int steps,
                                               const Store& store) {
  for (int step = 1; step <= steps; ++step) {
    value = min(value, __shfl_xor_sync(kWholeWarp, value, 1 << (step - 1)));
    if (item % (1 << step) == 0) store(item >> step, value);
  }
}

// Finds the bounding boxes and the least points of up to five levels above `level`, with a thread
// for each of its nodes. Below the leaves, the points count as nodes of the level depth + kLogWarp.
template <class Real>
WARPBOX_KERNEL bound_kernel(const Tree<Real> tree, int level) {
  const int64_t nodes = int64_t{1} << level;
  const int64_t index = thread_in_grid();
  const int64_t item = nodes + index;
  const bool points = level > tree.depth;
  const bool counts = points ? index < tree.count && !is_nan(*tree.at(index)) : index < nodes;
  const int steps = min(level, kLogWarp);
  const auto stored = [&](int64_t node) {
    return index < nodes && node < int64_t{2} << tree.depth;
  };
  for (int axis = 0; axis < tree.dims; ++axis) {
    reduce_upwards(counts ? (points ? tree.at(index) : tree.low(item))[axis] : kInfinity<Real>,
                   item, steps, [&](int64_t node, Real low) {
                     if (stored(node)) tree.low(node)[axis] = low;
                   });
    reduce_upwards(counts ? -(points ? tree.at(index) : tree.high(item))[axis] : kInfinity<Real>,
                   item, steps, [&](int64_t node, Real negated) {
                     if (stored(node)) tree.high(node)[axis] = -negated;
                   });
  }
  reduce_upwards(counts ? *(points ? tree.points + index : tree.least_points + item) : kNoPoint,
                 item, steps, [&](int64_t node, int32_t least) {
                   if (stored(node)) tree.least_points[node] = least;
                 });
}

// A block builds the tree of a sample of one node of `level`, and writes its kCells splitters,
// numbered as nodes are. The sample has a point from each of kSubtreeSlots equal parts of the span
// (stratified sampling). A hash chooses it, so that a period in the input does no harm.
template <class Real>
WARPBOX_KERNEL sample_kernel(const Tree<Real> tree, int level, Splitter<Real>* splitters) {
  const IndexSpan span = tree.span((1 << level) + static_cast<int32_t>(blockIdx.x), level);
  const auto place_of = [span](int item) {
    constexpr uint32_t kGoldenRatio = 0x9E3779B9U;
    const uint32_t hash = static_cast<uint32_t>(item * item) * kGoldenRatio;
    const int64_t fraction = int64_t{item} << 16 | hash >> 16;
    return span.begin +
           static_cast<int32_t>(fraction * (span.end - span.begin) >> (kLogSubtree + 16));
  };
  const Subtree sample(tree, kSubtreeSlots, place_of, [](int /*item*/) { return 0; });
  const int slot = thread_in_block() * kSlotsPerThread;
  for (int nodes = 1; nodes < kCells; nodes *= 2) {
    const int size = kSubtreeSlots / nodes;
    const SortAxis<Real> axis = sample.sort_nodes(size);
    if (slot % size != 0) continue;
    const int32_t median = sample.place_in(slot + size / 2);
    splitters[int64_t{blockIdx.x} * kCells + nodes + slot / size] = {
        axis, axis.key(tree.at(median)), median};
  }
}

// A thread writes one point's sort key. The high half is the first place that its node and its
// cloud share, so that sorting moves it out of neither. The low half is its cell.
template <class Real>
WARPBOX_KERNEL key_kernel(const Tree<Real> tree, const Clouds clouds, int level,
                          const Splitter<Real>* splitters, int64_t* keys) {
  if (thread_in_grid() >= tree.count) return;
  const auto place = static_cast<int32_t>(thread_in_grid());
  const int32_t sample = place >> (tree.depth - level + tree.log_leaf);
  int cell = 1;
  while (cell < kCells) {
    const Splitter<Real> splitter = splitters[int64_t{sample} * kCells + cell];
    const uint32_t key = splitter.axis.key(tree.at(place));
    const bool right = key == splitter.key ? place >= splitter.place : key > splitter.key;
    cell = 2 * cell + (right ? 1 : 0);
  }
  const int64_t first = max(tree.span((1 << level) + sample, level).begin,
                            cloud_span(clouds, cloud_id(clouds, place)).begin);
  keys[place] = first << 32 | cell;
}

template <class Real>
__device__ __forceinline__ void move_point(const Tree<Real>& from, int64_t source,
                                           const Tree<Real>& to, int64_t place) {
  to.points[place] = from.points[source];
  for (int axis = 0; axis < to.dims; ++axis) to.at(place)[axis] = from.at(source)[axis];
}

// A thread moves one point to its sorted place.
template <class Real>
WARPBOX_KERNEL reorder_kernel(const Tree<Real> from, const int64_t* order, const Tree<Real> to) {
  const int64_t place = thread_in_grid();
  if (place < to.count) move_point(from, order[place], to, place);
}

// A block builds the subtree of kSubtreeSlots places, and sorts its leaves too.
template <class Real>
WARPBOX_KERNEL subtree_kernel(const Tree<Real> from, const Clouds clouds, const Tree<Real> to) {
  const auto first = static_cast<int32_t>(blockIdx.x * kSubtreeSlots);
  const int items = tile_extent(from.count, first, kSubtreeSlots);
  const Subtree subtree(
      from, items, [first](int item) { return first + item; },
      [&](int item) {
        return max(cloud_span(clouds, cloud_id(clouds, first + item)).begin - first, 0);
      });
  for (int level = min(from.depth, kLogSubtree - kLogWarp); level >= 0; --level)
    subtree.sort_nodes(kWarpSize << level);
  for (int slot = thread_in_block(); slot < items; slot += kBlockThreads)
    move_point(from, subtree.place_in(slot), to, first + slot);
}

// A thread writes one place's point.
template <class Real>
WARPBOX_KERNEL order_kernel(const Tree<Real> tree, const SpatialOrder job) {
  if (thread_in_grid() < tree.count) tree.write_order(job, static_cast<int32_t>(thread_in_grid()));
}

// Divides the points among the nodes of kSubtreeSlots places. `spare` is scratch memory.
template <class Real>
void sort_upper_levels(Cuda cuda, const Clouds& clouds, Tree<Real>& tree, Tree<Real>& spare) {
  const int levels = tree.depth + kLogWarp - kLogSubtree;
  if (levels <= 0) return;
  auto* keys = cuda.workspace->allocate<int64_t>(tree.count);
  auto* sorted_keys = cuda.workspace->allocate<int64_t>(tree.count);
  auto* order = cuda.workspace->allocate<int64_t>(tree.count);
  const int64_t blocks = ceil_div<int64_t>(tree.count, kBlockThreads);
  const int step = ceil_div(levels, ceil_div(levels, kLevelsPerSort));
  for (int level = 0; level < levels; level += step) {
    const int64_t nodes = ceil_div<int64_t>(tree.count, int64_t{kSubtreeSlots} << (levels - level));
    auto* splitters = cuda.workspace->allocate<Splitter<Real>>(nodes * kCells);
    launch(sample_kernel<Real>, nodes, kBlockThreads, sizeof(SubtreeMemory<Real>), cuda.stream,
           tree, level, splitters);
    launch(key_kernel<Real>, blocks, kBlockThreads, 0, cuda.stream, tree, clouds, level, splitters,
           keys);
    cuda.workspace->sort(dense_view(keys, DType::kInt64, tree.count), sorted_keys, order);
    launch(reorder_kernel<Real>, blocks, kBlockThreads, 0, cuda.stream, tree, order, spare);
    std::swap(tree, spare);
  }
}

// A tree without its bounding boxes.
template <class Real>
Tree<Real> place_points(Cuda cuda, const Clouds& clouds) {
  Tree<Real> tree = allocate_tree<Real>(cuda, clouds, kLogWarp);
  Tree<Real> spare = tree;
  spare.coordinates = cuda.workspace->allocate<Real>(int64_t{tree.count} * tree.dims);
  spare.points = cuda.workspace->allocate<int32_t>(tree.count);
  launch(load_kernel<Real>, ceil_div<int64_t>(tree.count, kBlockThreads), kBlockThreads, 0,
         cuda.stream, tree, clouds);
  sort_upper_levels(cuda, clouds, tree, spare);
  launch(subtree_kernel<Real>, ceil_div<int64_t>(tree.count, kSubtreeSlots), kBlockThreads,
         sizeof(SubtreeMemory<Real>), cuda.stream, tree, clouds, spare);
  return spare;
}

}  // namespace

void run(Cuda cuda, const SpatialOrder& job) {
  visit_real(job.points.positions.dtype, [&]<class Real>(Real) {
    const Tree<Real> tree = place_points<Real>(cuda, job.points);
    launch(order_kernel<Real>, ceil_div<int64_t>(tree.count, kBlockThreads), kBlockThreads, 0,
           cuda.stream, tree, job);
  });
}

template <class Real>
Tree<Real> build_tree(Cuda cuda, const Clouds& clouds) {
  const Tree<Real> tree = place_points<Real>(cuda, clouds);
  for (int level = tree.depth + kLogWarp; level > 0; level -= kLogWarp) {
    launch(bound_kernel<Real>, ceil_div(int64_t{1} << level, kBlockThreads), kBlockThreads, 0,
           cuda.stream, tree, level);
  }
  return tree;
}

template Tree<float> build_tree(Cuda, const Clouds&);
template Tree<double> build_tree(Cuda, const Clouds&);

}  // namespace warpbox
