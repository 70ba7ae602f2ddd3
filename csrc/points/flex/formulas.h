// What one source adds to its target's moments (see jobs.h), for the CPU and CUDA alike.
#pragma once

#include <cstdint>

#include "core/array.h"
#include "core/math.h"
#include "points/flex/jobs.h"

namespace warpbox {

// One pass over a list gathers the moments of this many axes, and the plain sum of the features.
// More axes take more passes, so that the sums always fit in registers.
constexpr int kAxesPerPass = 3;
constexpr int kMomentsPerPass = kAxesPerPass + 1;

// The same element of each point. Stride counts bytes. If it has 32 bits, a GPU finds an address
// with one instruction.
template <class T, class Stride>
WARPBOX_INLINE const T* of_point(const T* first, Stride stride, Stride point) {
  return reinterpret_cast<const T*>(reinterpret_cast<const char*>(first) +
                                    uint64_t{1} * point * stride);
}

// The offsets from one target to its sources, along the axes of one pass. If fewer axes remain, the
// last is repeated, which avoids a branch; moment_of discards those sums.
template <class Position, class Stride = int64_t>
class Offsets {
 public:
  WARPBOX_INLINE Offsets(const Moments& moments, int first_axis)
      : sources_(moments.graph.reversed ? moments.centres : moments.positions, first_axis),
        targets_(moments.graph.reversed ? moments.positions : moments.centres, first_axis) {}

  // The same for another batch item than the first.
  WARPBOX_INLINE Offsets of_batch(int64_t batch) const {
    Offsets moved = *this;
    WARPBOX_UNROLL
    for (int a = 0; a < kAxesPerPass; ++a) {
      moved.sources_.axes[a] += batch * sources_.batch_stride;
      moved.targets_.axes[a] += batch * targets_.batch_stride;
    }
    return moved;
  }

  WARPBOX_INLINE void set_target(Stride target) { origin_ = targets_.at(target); }

  // Subtracts before converting to Real, so that large float64 coordinates keep their precision.
  template <class Real>
  WARPBOX_INLINE Array<Real, kAxesPerPass> to_source(Stride source) const {
    const auto position = sources_.at(source);
    Array<Real, kAxesPerPass> offset;
    WARPBOX_UNROLL
    for (int a = 0; a < kAxesPerPass; ++a) offset[a] = static_cast<Real>(position[a] - origin_[a]);
    return offset;
  }

 private:
  struct Cloud {
    WARPBOX_INLINE Cloud(const View<3>& view, int first_axis)
        : batch_stride(view.stride[0]),
          stride(static_cast<Stride>(view.stride[1] * sizeof(Position))) {
      WARPBOX_UNROLL
      for (int a = 0; a < kAxesPerPass; ++a) {
        const int64_t axis = min<int64_t>(first_axis + a, view.size[2] - 1);
        axes[a] = view.at<Position>(0, 0, axis);
      }
    }

    WARPBOX_INLINE Array<Position, kAxesPerPass> at(Stride point) const {
      return {*of_point(axes[0], stride, point), *of_point(axes[1], stride, point),
              *of_point(axes[2], stride, point)};
    }

    const Position* axes[kAxesPerPass];
    int64_t batch_stride;
    Stride stride;
  };

  Cloud sources_;
  Cloud targets_;
  Array<Position, kAxesPerPass> origin_{};
};

// Takes the place of Offsets for Dp = 0.
struct NoOffsets {
  WARPBOX_INLINE NoOffsets of_batch(int64_t /*batch*/) const { return *this; }
  WARPBOX_INLINE void set_target(int64_t /*target*/) const {}
  template <class Real>
  WARPBOX_INLINE Array<Real, kAxesPerPass> to_source(int64_t /*source*/) const {
    return {};
  }
};

// One pass's sums of offset[a] * feature, and then of the feature alone.
template <class V>
struct MomentSums {
  V sums[kMomentsPerPass] = {};

  WARPBOX_INLINE void add(const Array<ScalarOf<V>, kAxesPerPass>& offset, V feature) {
    WARPBOX_UNROLL
    for (int a = 0; a < kAxesPerPass; ++a) {
      sums[a] = multiply_add(splat<V>(offset[a]), feature, sums[a]);
    }
    sums[kAxesPerPass] += feature;
  }

  // The offsets were source minus target. In a reversed graph that is centre minus point, so the
  // sign changes.
  WARPBOX_INLINE V result(int index, bool reversed) const {
    return reversed && index < kAxesPerPass ? -sums[index] : sums[index];
  }
};

// Which of a target's Dp + 1 moments a pass's sum number `index` is, or -1 to discard it.
WARPBOX_INLINE int moment_of(int index, int first_axis, int dims) {
  if (index == kAxesPerPass) return first_axis == 0 ? dims : -1;
  return first_axis + index < dims ? first_axis + index : -1;
}

}  // namespace warpbox
