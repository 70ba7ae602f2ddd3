// box_area and its backward, as PyTorch operators. Each checks, allocates and executes a job.
#include <array>
#include <string_view>

#include "boxes/area.h"
#include "boxes/checks.h"
#include "bridge/autograd.h"
#include "bridge/define.h"
#include "bridge/execute.h"

namespace warpbox {
namespace {

// Sizes are symbolic (`sym_`) up to `nothing_to_compute`, so that one compiled graph serves all.
c10::SymIntArrayRef shape_of_areas(const Tensor& boxes) {
  return boxes.sym_sizes().slice(0, boxes.dim() - 1);
}

// [..., coordinates] as [N, coordinates]. This copies only if no one stride leads from box to box.
Tensor as_rows(const Tensor& boxes) { return boxes.reshape({-1, boxes.size(-1)}); }

Tensor box_area(const Tensor& boxes, std::string_view fmt) {
  const Checks checks("box_area", "boxes", boxes);
  const BoxFormat format = parse_format(checks, fmt);
  check_boxes(checks, "boxes", boxes, format, /*sets=*/false);

  const Tensor areas = allocate(shape_of_areas(boxes), box_precision(boxes), boxes);
  if (!nothing_to_compute(areas)) {
    // A view does not own its tensor. These temporaries last until `execute` has returned.
    execute(boxes.device(),
            BoxArea{format, view_of<2>(as_rows(boxes)), mutable_view_of<1>(areas.view(-1))});
  }
  // Only wide integers are converted here: they are computed in double, but give float32.
  return areas.to(real_type({boxes}));
}

// `needed` tells which tensor arguments want a gradient. With only one, it always does.
Tensor box_area_backward(const Tensor& grad, const Tensor& boxes, std::string_view fmt,
                         std::array<bool, 1> /*needed*/) {
  // Anyone can call this through torch.ops, so it checks its arguments too.
  const Checks checks("_box_area_backward", "boxes", boxes);
  const BoxFormat format = parse_format(checks, fmt);
  check_boxes(checks, "boxes", boxes, format, /*sets=*/false);
  checks.floating("grad", grad);
  checks.shape("grad", grad, shape_of_areas(boxes));

  // Autograd casts this to the dtype of `boxes`.
  Tensor grad_boxes = allocate(boxes.sym_sizes(), box_precision(boxes), boxes);
  if (!nothing_to_compute(grad_boxes)) {
    execute(boxes.device(),
            BoxAreaBackward{format, view_of<2>(as_rows(boxes)), view_of<1>(grad.reshape(-1)),
                            mutable_view_of<2>(as_rows(grad_boxes))});
  }
  return grad_boxes;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(warpbox, library) {
  define<box_area>(library, "box_area(Tensor boxes, str fmt='xyxy') -> Tensor");
  define<box_area_backward>(
      library, "_box_area_backward(Tensor grad, Tensor boxes, str fmt, bool[1] needed) -> Tensor");
}

// This saves the arguments and hands them to the backward by name. To save something else, or to
// have a second derivative, use `differentiate`, as images/scale_ops.cpp does.
TORCH_LIBRARY_IMPL(warpbox, Autograd, library) {
  differentiate_once(library, "box_area", "_box_area_backward");
}

}  // namespace warpbox
