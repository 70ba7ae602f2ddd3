// The jobs and the formula of box_area. CONTRIBUTING.md walks through this operator.
#pragma once

#include "boxes/format.h"
#include "core/array.h"
#include "core/job.h"
#include "core/view.h"

namespace warpbox {

// What a job reads may have any dtype and strides. What it writes is contiguous, and has the dtype
// to compute in: float or double. N is at least 1.
struct BoxArea {
  BoxFormat format;
  View<2> boxes;         // [N, coordinates]
  MutableView<1> areas;  // [N]
};
WARPBOX_DECLARE_KERNELS(BoxArea);

struct BoxAreaBackward {
  BoxFormat format;
  View<2> boxes;              // [N, coordinates]
  View<1> grad_areas;         // [N]
  MutableView<2> grad_boxes;  // [N, coordinates]
};
WARPBOX_DECLARE_KERNELS(BoxAreaBackward);

// Width times height, or the volume of a 3-D box. A negative side counts as 0.
//
// V is one number in a CUDA thread. On the CPU it is a SIMD vector, whose lanes belong to different
// boxes. So a choice that depends on a V is written with `?:`, which chooses lane by lane.
template <class V, int kCoordinates>
class Area {
 public:
  using Box = Array<V, kCoordinates>;

  WARPBOX_INLINE Area(BoxFormat format, const Box& box) : corners_(format == BoxFormat::kXyxy) {
    V nan{};
    WARPBOX_UNROLL
    for (int c = 0; c < kCoordinates; ++c) nan += nan_unless_finite(box[c]);
    WARPBOX_UNROLL
    for (int axis = 0; axis < kAxes; ++axis) {
      sides_[axis] = (corners_ ? box[kAxes + axis] - box[axis] : box[kAxes + axis]) + nan;
    }
  }

  WARPBOX_INLINE V value() const { return clamped(sides_[0]) * other_sides(0); }

  // The chain rule, from the gradient of the area to those of the coordinates.
  WARPBOX_INLINE Box backward(V grad_area) const {
    Box grad{};
    WARPBOX_UNROLL
    for (int axis = 0; axis < kAxes; ++axis) {
      grad[kAxes + axis] = sides_[axis] < 0 ? V{} : grad_area * other_sides(axis);
      if (corners_) grad[axis] = -grad[kAxes + axis];
    }
    return grad;
  }

 private:
  static constexpr int kAxes = kCoordinates / 2;

  // Unlike `max`, this keeps a NaN.
  WARPBOX_INLINE static V clamped(V side) { return side < 0 ? V{} : side; }

  // The product of all sides but one.
  WARPBOX_INLINE V other_sides(int axis) const {
    const V next = clamped(sides_[(axis + 1) % kAxes]);
    return kAxes == 2 ? next : next * clamped(sides_[(axis + 2) % kAxes]);
  }

  bool corners_;
  V sides_[kAxes];
};

// Turns two run-time choices into template arguments: calls `kernel<Real, kCoordinates>()`.
template <class Kernel>
void visit_area_types(DType dtype, BoxFormat format, const Kernel& kernel) {
  visit_real(dtype, [&]<class Real>(Real) {
    if (coordinate_count(format) == 7) return kernel.template operator()<Real, 7>();
    if (is_rotated(format)) return kernel.template operator()<Real, 5>();
    kernel.template operator()<Real, 4>();
  });
}

}  // namespace warpbox
