// One k-d tree over all clouds, for the CPU and CUDA alike. See Bentley, "Multidimensional Binary
// Search Trees Used for Associative Searching" (CACM 1975).
//
// Building the tree only reorders the points. A point's number is its index in the input, counted
// through all batch items, and its place is its index in the new order. A span is a range of
// places.
//
// The tree is implicit, with no pointers: node 1 is the root, and the children of node n are 2n and
// 2n + 1. Each node holds a span that depends only on the number of points, and gives its left
// child the points that are lowest along its widest axis (in CUDA's upper levels, roughly those).
// Splits are by count, so uneven density
// and outliers cost no depth. No point leaves its cloud's span, so a search stays in one cloud by
// staying in that span.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>

#include "core/indices.h"
#include "core/math.h"
#include "points/knn/jobs.h"

namespace warpbox {

template <class Real>
constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
template <class Real>
constexpr Real kNan = std::numeric_limits<Real>::quiet_NaN();
constexpr int32_t kNoPoint = INT32_MAX;

// Points with fewer axes are padded with zeros, so that the fast search for three serves them too.
constexpr int kUsualDims = 3;

struct IndexSpan {
  int32_t begin, end;
};

// The cloud of a point, given its number or its place.
WARPBOX_INLINE int64_t cloud_id(const Clouds& clouds, int32_t point) {
  return clouds.ids ? indices_of(clouds.ids)[point]
                    : point / static_cast<int32_t>(clouds.positions.size[1]);
}

WARPBOX_INLINE IndexSpan cloud_span(const Clouds& clouds, int64_t id) {
  const int64_t size = clouds.positions.size[1];
  if (!clouds.ids) return {static_cast<int32_t>(id * size), static_cast<int32_t>((id + 1) * size)};
  const Indices ids = indices_of(clouds.ids);
  return {static_cast<int32_t>(ids.partition_point([id](int64_t other) { return other < id; })),
          static_cast<int32_t>(ids.partition_point([id](int64_t other) { return other <= id; }))};
}

// An integer with the same order as the float, as radix sorts use: flip every bit of a negative
// number, and only the sign bit of any other.
WARPBOX_INLINE uint32_t sortable_bits(float value) {
  const auto bits = __builtin_bit_cast(uint32_t, value);
  return bits ^ (bits >> 31 != 0 ? 0xFFFFFFFFU : 0x80000000U);
}

// The axis along which a node's points are sorted, and their least coordinate on it.
template <class Real>
struct SortAxis {
  int axis;
  Real low;

  // An integer that sorts as the point's coordinate does. Doubles are rounded to float, relative to
  // `low`, and may tie. That can cost time but not exactness, because a search relies only on the
  // bounding boxes.
  WARPBOX_INLINE uint32_t key(const Real* point) const {
    const Real origin = sizeof(Real) > sizeof(float) ? low : 0;
    return sortable_bits(static_cast<float>(point[axis] - origin));
  }
};

// A point's coordinates, where they lie in the input.
template <class Real>
struct InputPoint {
  WARPBOX_INLINE InputPoint(const Clouds& clouds, int32_t number)
      : stride(clouds.positions.stride[2]), dims(static_cast<int>(clouds.positions.size[2])) {
    const auto size = static_cast<int32_t>(clouds.positions.size[1]);
    first = clouds.positions.at<Real>(number / size, number % size);
  }

  WARPBOX_INLINE Real operator[](int axis) const { return first[axis * stride]; }

  // x * 0 is 0 for a finite x, and NaN for any other.
  WARPBOX_INLINE Real nan_unless_finite() const {
    Real sum = 0;
    for (int axis = 0; axis < dims; ++axis) sum += (*this)[axis] * 0;
    return sum;
  }

  const Real* first;
  int64_t stride;
  int dims;
};

template <class Real>
struct Tree {
  int32_t count;
  int dims;
  int log_leaf;  // A leaf has 2^log_leaf places.
  int depth;     // of the leaves; the root's is 0
  // Indexed by place. A point that is not finite has NaN on every axis, so it is never the nearer
  // in a comparison.
  Real* coordinates;  // [count, dims]
  int32_t* points;    // [count], the points' numbers
  // Indexed by node: its bounding box, and the least number among its points. A node with no finite
  // point has the bounds inf and -inf.
  Real* bounds;           // [nodes, 2, dims]
  int32_t* least_points;  // [nodes]

  WARPBOX_INLINE Real* at(int64_t place) const { return coordinates + place * dims; }
  WARPBOX_INLINE Real* low(int64_t node) const { return bounds + node * 2 * dims; }
  WARPBOX_INLINE Real* high(int64_t node) const { return low(node) + dims; }

  WARPBOX_INLINE IndexSpan span(int32_t node, int level) const {
    const int shift = depth - level + log_leaf;
    const int64_t begin = int64_t{node - (1 << level)} << shift;
    return {static_cast<int32_t>(min<int64_t>(begin, count)),
            static_cast<int32_t>(min<int64_t>(begin + (int64_t{1} << shift), count))};
  }

  // Copies a point from the input to the place that equals its number.
  WARPBOX_INLINE void load(const Clouds& clouds, int32_t point) const {
    const InputPoint<Real> from(clouds, point);
    const Real nan_unless_finite = from.nan_unless_finite();
    for (int axis = 0; axis < dims; ++axis)
      at(point)[axis] = (axis < from.dims ? from[axis] : 0) + nan_unless_finite;
    points[point] = point;
  }

  WARPBOX_INLINE void write_order(const SpatialOrder& job, int32_t place) const {
    job.order.at<int64_t>()[place] = points[place] % static_cast<int32_t>(job.order.size[1]);
  }
};

template <class Real, class Backend>
Tree<Real> allocate_tree(Backend backend, const Clouds& clouds, int log_leaf) {
  const auto [batches, size, given_dims] = clouds.positions.size;
  const int64_t count = batches * size;
  const int dims = max(static_cast<int>(given_dims), kUsualDims);
  const auto depth = static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1) >> log_leaf));
  const int64_t nodes = int64_t{2} << depth;
  Workspace& workspace = *backend.workspace;
  return {static_cast<int32_t>(count),
          dims,
          log_leaf,
          depth,
          workspace.allocate<Real>(count * dims),
          workspace.allocate<int32_t>(count),
          workspace.allocate<Real>(nodes * 2 * dims),
          workspace.allocate<int32_t>(nodes)};
}

}  // namespace warpbox
