// Lower bounds of squared distances, at the speed of a matrix product.
//
// |p - q|² = |p|² + |q|² - 2 p·q takes one fused operation for each axis, where the distance itself
// takes three. Its terms cancel, so it is only an estimate. Lowering the two norms by the most that
// rounding can add makes it a bound, and measuring from the points' mean keeps that amount small.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "core/tiles.h"
#include "points/cpu_micro_kernel.h"
#include "points/knn/tree.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

template <class Real>
class Estimates {
 public:
  using V = Vector<Real>;
  // One product takes this many points, and this many vectors of queries.
  static constexpr int kPoints = kVectorRegisters / 4;
  static constexpr int kVectors = 3;
  using Block = MicroKernel<Real, kPoints, kVectors>;

  // Whether no norm or product can overflow.
  static bool can_bound(const Tree<Real>& tree, const Tree<Real>& queries) {
    Real squared_diagonal = 0;
    for (int axis = 0; axis < tree.dims; ++axis) {
      const Real width = max(tree.high(1)[axis], queries.high(1)[axis]) -
                         min(tree.low(1)[axis], queries.low(1)[axis]);
      squared_diagonal += width * width;
    }
    return tree.least_points[1] != kNoPoint &&
           squared_diagonal < std::numeric_limits<Real>::max() / 16;
  }

  Estimates(Cpu cpu, const Tree<Real>& tree)
      : dims_(tree.dims),
        mean_(cpu.workspace->allocate<Real>(dims_)),
        norms_(cpu.workspace->allocate<Real>(round_up(tree.count, kPoints))),
        panels_(cpu.workspace->allocate<Real>(int64_t{round_up(tree.count, kPoints)} * dims_)) {
    estimate_mean(tree);
    constexpr int kNumbersPerThread = 8192;
    const auto pack_panels = [&](int64_t begin, int64_t end) {
      for (int64_t panel = begin; panel < end; ++panel) pack(tree, panel * kPoints);
    };
    cpu.parallel_for(ceil_div(tree.count, kPoints), kNumbersPerThread / dims_, pack_panels);
  }

  // Prepares one vector of queries. `factors` is [dims + 1, kVectors]: the coordinates times -2,
  // and then the norms.
  void set_queries(const V* coordinates, int vector, V* factors) const {
    V norm{};
    for (int axis = 0; axis < dims_; ++axis) {
      const V centred = coordinates[axis] - mean_[axis];
      factors[axis * kVectors + vector] = centred * -2;
      norm += centred * centred;
    }
    factors[dims_ * kVectors + vector] = lowered(norm);
  }

  // The bounds for the places from `first` on, a multiple of kPoints.
  WARPBOX_INLINE Block bound(int64_t first, const V* factors) const {
    Block block;
    const Real* panel = panels_ + first * dims_;
    for (int axis = 0; axis < dims_; ++axis, panel += kPoints, factors += kVectors)
      block.add(panel, 1, reinterpret_cast<const Real*>(factors));
    WARPBOX_UNROLL
    for (int point = 0; point < kPoints; ++point) {
      WARPBOX_UNROLL
      for (int v = 0; v < kVectors; ++v) block.sums[point][v] += factors[v] + norms_[first + point];
    }
    return block;
  }

 private:
  // With S the sum of the two norms and D axes, rounding changes the norms and the product by at
  // most D epsilon S together, the distance itself by as much, and the other steps by 8 epsilon S.
  // The last term is for underflow.
  template <class T>
  WARPBOX_INLINE T lowered(T norm) const {
    using Limits = std::numeric_limits<Real>;
    const Real roundings = 3 * (static_cast<Real>(dims_) + 8);
    return norm * (1 - roundings * Limits::epsilon()) - roundings * Limits::min();
  }

  // Any point inside the cloud's box would be correct, so a sample will do.
  void estimate_mean(const Tree<Real>& tree) {
    constexpr int kSamples = 256;
    std::copy_n(tree.low(1), dims_, mean_);
    Real taken = 0;
    for (int64_t place = 0; place < tree.count; place += tree.count / kSamples + 1) {
      if (is_nan(*tree.at(place))) continue;
      const Real share = 1 / ++taken;
      for (int axis = 0; axis < dims_; ++axis)
        mean_[axis] += (tree.at(place)[axis] - mean_[axis]) * share;
    }
  }

  // A panel holds kPoints points, axis by axis. Past the last point it repeats that.
  void pack(const Tree<Real>& tree, int64_t first) const {
    const Real* points[kPoints];
    for (int point = 0; point < kPoints; ++point)
      points[point] = tree.at(min<int64_t>(first + point, tree.count - 1));
    Real norms[kPoints] = {};
    Real* panel = panels_ + first * dims_;
    for (int axis = 0; axis < dims_; ++axis, panel += kPoints) {
      WARPBOX_UNROLL
      for (int point = 0; point < kPoints; ++point) {
        const Real centred = panel[point] = points[point][axis] - mean_[axis];
        norms[point] += centred * centred;
      }
    }
    for (int point = 0; point < kPoints; ++point) norms_[first + point] = lowered(norms[point]);
  }

  int dims_;
  Real* mean_;
  Real* norms_;  // by place, lowered
  Real* panels_;
};

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
