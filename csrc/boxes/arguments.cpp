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

// float32 would round these before they are subtracted.
bool needs_double(at::ScalarType type) {
  return type == at::kDouble ||
         (at::isIntegralType(type, /*includeBool=*/false) && at::elementSize(type) >= 4);
}

void check_coordinates(const Checks& checks, BoxArgument boxes, const char* pattern, bool rotated) {
  const c10::SymInt coordinates = boxes.tensor->sym_size(-1);
  if (!rotated && TORCH_GUARD_OR_FALSE(coordinates.sym_eq(5))) {
    checks.fail(boxes.name, "have 4 coordinates, as fmt is not a rotated one",
                c10::str(boxes.tensor->sym_sizes(),
                         ". If the fifth is an angle, pass fmt='cxcywhr' or 'xywhr'. If it is a "
                         "score or a label, pass ",
                         boxes.name, "[..., :4]"));
  }
  checks.size(boxes.name, *boxes.tensor, pattern, -1, rotated ? 5 : 4);
}

}  // namespace

BoxArguments::BoxArguments(const char* op, BoxArgument first, BoxArgument second, bool sets,
                           IouWords words)
    : checks(op, first.name, *first.tensor), options(parse(checks, words)), first_(first.tensor) {
  if (is_rotated(options.format) && options.kind != IouKind::kIou &&
      options.kind != IouKind::kIof) {
    checks.fail_value("kind", "be 'iou' or 'iof' for rotated boxes",
                      c10::str("'", words.kind, "'"));
  }
  const char* pattern = sets ? "[..., boxes, coordinates]" : "[..., coordinates]";
  const int trailing_dims = sets ? 2 : 1;
  for (const auto& [name, boxes] : {first, second}) {
    checks.numeric(name, *boxes);
    checks.least_rank(name, *boxes, pattern, trailing_dims);
    check_coordinates(checks, {name, boxes}, pattern, is_rotated(options.format));
    if (needs_double(boxes->scalar_type())) {
      precision = at::kDouble;
      options.precision = DType::kDouble;
    }
    if (boxes->scalar_type() == at::kDouble) {
      result_type = at::kDouble;
      options.result = DType::kDouble;
    }
  }
  batch = checks.broadcast(second.name, *second.tensor, trailing_dims);
}

Shape BoxArguments::shape(c10::SymIntArrayRef trailing) const {
  Shape whole = batch;
  whole.append(trailing.begin(), trailing.end());
  return whole;
}

Tensor BoxArguments::result(c10::SymIntArrayRef trailing) const {
  return allocate(shape(trailing), result_type, *first_);
}

Tensor BoxArguments::gradient_for(const Tensor& operand, bool needed) const {
  return needed && operand.defined() ? allocate(operand.sym_sizes(), precision, *first_) : Tensor();
}

}  // namespace warpbox
