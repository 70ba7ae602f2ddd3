// The rules of task-aligned assignment, for the CPU and CUDA alike: Feng et al., "TOOD" (ICCV
// 2021). docs/assignment.md lists them. Its "metric" is `alignment` here, as a Metric measures
// overlaps.
//
// No matrix of targets by anchors is stored. Each target keeps only its k best anchors, and an
// anchor that several have picked is then compared again with the targets that it lies in.
#pragma once

#include <cmath>
#include <cstdint>

#include "assignment/jobs.h"
#include "boxes/frame.h"
#include "core/logarithm.h"
#include "core/math.h"

namespace warpbox {

// Where a target's candidates lie: between two bounds along each of its own axes.
template <class Real>
struct alignas(16) Region {
  Real x, y, cos, sin;
  Real low[2], high[2];

  template <int kCoordinates>
  WARPBOX_INLINE static Region of(const AssignTaskAligned& job,
                                  const Array<Real, kCoordinates>& stored) {
    const BoxFormat format = job.detections.options.format;
    const BoxFrames<Real, kCoordinates> frames(format);
    const auto frame = frames.frame(stored);
    const Rectangle<Real> box = frames.rectangle(&frame[0]);
    Region region{box.position[0], box.position[1], box.cos, box.sin, {}, {}};
    const auto least = static_cast<Real>(job.least_side / 2);
    for (int axis = 0; axis < 2; ++axis) {
      const Real middle = begins_with_corner(format) ? box.half[axis] : 0;
      const Real half = box.half[axis] < least ? least : box.half[axis];
      region.low[axis] = middle - half;
      region.high[axis] = middle + half;
    }
    return region;
  }

  template <class V>
  WARPBOX_INLINE V across(V point_x, V point_y) const {
    return (point_x - x) * cos - (point_y - y) * sin;
  }
  template <class V>
  WARPBOX_INLINE V down(V point_x, V point_y) const {
    return (point_x - x) * sin + (point_y - y) * cos;
  }

  template <class V>
  WARPBOX_INLINE auto contains(V point_x, V point_y) const {
    const V u = across(point_x, point_y);
    const V v = down(point_x, point_y);
    return (u > low[0]) & (u < high[0]) & (v > low[1]) & (v < high[1]);
  }
};

// A NaN ranks first, as it does in torch.topk, and reaches the soft label.
template <class V>
WARPBOX_INLINE V nan_as_infinity(V value) {
  return is_nan(value) ? splat<V>(INFINITY) : value;
}

template <class V>
WARPBOX_INLINE V candidate_overlap(V measured) {
  return max(nan_as_infinity(measured), V{});
}

// score^alpha overlap^beta. Its logarithm ranks alike, needs no exponential, and cannot underflow.
template <class V>
class Alignment {
 public:
  WARPBOX_INLINE explicit Alignment(const AssignTaskAligned& job)
      : alpha_(static_cast<ScalarOf<V>>(job.alpha)), beta_(static_cast<ScalarOf<V>>(job.beta)) {}

  WARPBOX_INLINE V log(V score, V overlap) const {
    V sum{};
    if (alpha_ != 0) sum += alpha_ * logarithm(score);
    if (beta_ != 0) sum += beta_ * logarithm(overlap);
    return nan_as_infinity(sum);
  }

 private:
  ScalarOf<V> alpha_, beta_;
};

template <class Real>
struct Candidate {
  Real log_alignment;
  int anchor;

  // Exactly the candidates with a positive alignment beat the first, and all beat the second.
  WARPBOX_INLINE static Candidate unaligned() { return {-INFINITY, -1}; }
  WARPBOX_INLINE static Candidate worst() { return {-INFINITY, INT32_MAX}; }

  WARPBOX_INLINE bool beats(const Candidate& other) const {
    return log_alignment > other.log_alignment ||
           (log_alignment == other.log_alignment && anchor < other.anchor);
  }
};

// Gives the soft labels of one target's anchors, from the greatest values among them.
template <class Real>
class SoftLabels {
 public:
  WARPBOX_INLINE SoftLabels(Real greatest_overlap, Real greatest_log_alignment)
      : factor_(greatest_overlap / (std::exp(greatest_log_alignment) + static_cast<Real>(1e-9))) {
    if (max(greatest_overlap, greatest_log_alignment) == INFINITY) factor_ = NAN;
  }

  WARPBOX_INLINE Real operator()(Real log_alignment) const {
    return std::exp(log_alignment) * factor_;
  }

 private:
  Real factor_;
};

}  // namespace warpbox
