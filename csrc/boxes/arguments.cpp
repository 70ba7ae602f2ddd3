#include "boxes/arguments.h"

#include <cmath>

#include "boxes/checks.h"

namespace warpbox {
namespace {

IouOptions parse(const Checks& checks, const IouWords& words) {
  if (!std::isfinite(words.eps) || words.eps < 0) {
    checks.fail_value("eps", "be finite and not negative", c10::str(words.eps));
  }
  return {.format = parse_format(checks, words.fmt),
          .kind = checks.one_of<IouKind>("kind", words.kind,
                                         {{"iou", IouKind::kIou},
                                          {"iof", IouKind::kIof},
                                          {"giou", IouKind::kGiou},
                                          {"diou", IouKind::kDiou},
                                          {"ciou", IouKind::kCiou},
                                          {"probiou", IouKind::kProbiou}}),
          .detach_alpha = words.detach_alpha,
          .eps = words.eps};
}

}  // namespace

BoxArguments::BoxArguments(const char* op, BoxArgument first, BoxArgument second, bool sets,
                           IouWords words)
    : checks(op, first.name, *first.tensor), options(parse(checks, words)), first_(first.tensor) {
  const bool solid = options.format == BoxFormat::kCxcyczlwhRad;
  if (solid && options.kind >= IouKind::kCiou) {
    checks.fail_value("kind", "be 'iou', 'iof', 'giou' or 'diou' for 3-D boxes",
                      c10::str("'", words.kind, "'"));
  }
  if (is_rotated(options.format) && options.kind == IouKind::kCiou) {
    checks.fail_value("kind", "be 'iou', 'iof', 'giou', 'diou' or 'probiou' for rotated boxes",
                      "'ciou'");
  }
  check_boxes(checks, first.name, *first.tensor, options.format, sets);
  check_boxes(checks, second.name, *second.tensor, options.format, sets);
  precision = c10::promoteTypes(box_precision(*first.tensor), box_precision(*second.tensor));
  result_type = real_type({*first.tensor, *second.tensor});
  options.precision = precision == at::kDouble ? DType::kDouble : DType::kFloat;
  options.result = result_type == at::kDouble ? DType::kDouble : DType::kFloat;
  batch = checks.broadcast(second.name, *second.tensor, sets ? 2 : 1);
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
