#include "boxes/arguments.h"

#include <cmath>

namespace warpbox {
namespace {

IouOptions parse(const Checks& checks, const IouWords& words) {
  if (words.fmt == "xyxyxyxy") {
    checks.fail_value("fmt", "describe a rectangle (convert with torchvision.ops.box_convert)",
                      "'xyxyxyxy'");
  }
  if (!std::isfinite(words.eps) || words.eps < 0) {
    checks.fail_value("eps", "be finite and not negative", c10::str(words.eps));
  }
  return {.format = checks.one_of<BoxFormat>("fmt", words.fmt,
                                             {{"xyxy", BoxFormat::kXyxy},
                                              {"xywh", BoxFormat::kXywh},
                                              {"cxcywh", BoxFormat::kCxcywh},
                                              {"xywhr", BoxFormat::kXywhr},
                                              {"cxcywhr", BoxFormat::kCxcywhr}}),
          .kind = checks.one_of<IouKind>("kind", words.kind,
                                         {{"iou", IouKind::kIou},
                                          {"iof", IouKind::kIof},
                                          {"giou", IouKind::kGiou},
                                          {"diou", IouKind::kDiou},
                                          {"ciou", IouKind::kCiou}}),
          .detach_alpha = words.detach_alpha,
          .eps = words.eps};
}

}  // namespace

BoxArguments::BoxArguments(const char* op, BoxArgument first, BoxArgument second, bool sets,
                           IouWords words)
    : checks(op, first.name, *first.tensor),
      options(parse(checks, words)),
      first_(first.tensor),
      trailing_dims_(sets ? 2 : 1) {
  if (is_rotated(options.format) && options.kind != IouKind::kIou &&
      options.kind != IouKind::kIof) {
    checks.fail_value("kind", "be 'iou' or 'iof' for rotated boxes",
                      c10::str("'", words.kind, "'"));
  }
  const char* pattern = sets ? "[..., boxes, coordinates]" : "[..., coordinates]";
  for (const auto& [name, boxes] : {first, second}) {
    checks.real(name, *boxes);
    checks.least_rank(name, *boxes, pattern, trailing_dims_);
    checks.size(name, *boxes, pattern, -1, is_rotated(options.format) ? 5 : 4);
    if (boxes->scalar_type() == at::kDouble) {
      precision = at::kDouble;
      options.precision = DType::kDouble;
    }
  }
  batch = checks.broadcast(second.name, *second.tensor, trailing_dims_);
}

Shape BoxArguments::shape(c10::SymIntArrayRef trailing) const {
  Shape whole = batch;
  whole.append(trailing.begin(), trailing.end());
  return whole;
}

Tensor BoxArguments::result(c10::SymIntArrayRef trailing) const {
  return allocate(shape(trailing), precision, *first_);
}

Tensor BoxArguments::gradient_for(const Tensor& boxes, bool needed) const {
  return needed ? result(boxes.sym_sizes().slice(boxes.dim() - trailing_dims_)) : Tensor();
}

}  // namespace warpbox
