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
  View<2> boxes;         // [N, 4 or 5]
  MutableView<1> areas;  // [N]
};
WARPBOX_DECLARE_KERNELS(BoxArea);

struct BoxAreaBackward {
  BoxFormat format;
  View<2> boxes;              // [N, 4 or 5]
  View<1> grad_areas;         // [N]
  MutableView<2> grad_boxes;  // [N, 4 or 5]
};
WARPBOX_DECLARE_KERNELS(BoxAreaBackward);

// Width times height, where a negative side counts as 0.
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
    width_ = (corners_ ? box[2] - box[0] : box[2]) + nan;
    height_ = (corners_ ? box[3] - box[1] : box[3]) + nan;
  }

  WARPBOX_INLINE V value() const { return clamped(width_) * clamped(height_); }

  // The chain rule, from the gradient of the area to those of the coordinates.
  WARPBOX_INLINE Box backward(V grad_area) const {
    Box grad{};
    grad[2] = width_ < 0 ? V{} : grad_area * clamped(height_);
    grad[3] = height_ < 0 ? V{} : grad_area * clamped(width_);
    if (corners_) {
      grad[0] = -grad[2];
      grad[1] = -grad[3];
    }
    return grad;
  }

 private:
  // Unlike `max`, this keeps a NaN.
  WARPBOX_INLINE static V clamped(V side) { return side < 0 ? V{} : side; }

  bool corners_;
  V width_, height_;
};

// Turns two run-time choices into template arguments: calls `kernel<Real, kCoordinates>()`.
template <class Kernel>
void visit_area_types(DType dtype, BoxFormat format, const Kernel& kernel) {
  visit_real(dtype, [&]<class Real>(Real) {
    if (is_rotated(format)) return kernel.template operator()<Real, 5>();
    kernel.template operator()<Real, 4>();
  });
}

}  // namespace warpbox
