// The arguments of an operator that compares two tensors of boxes, checked.
#pragma once

#include <string_view>

#include "boxes/jobs.h"
#include "bridge/checks.h"

namespace warpbox {

struct BoxArgument {
  const char* name;
  const Tensor* tensor;
};

struct IouWords {
  std::string_view fmt;
  std::string_view kind = "iou";
  double eps = 0;
  bool detach_alpha = false;
};

struct BoxArguments {
  // With `sets`, the last two dimensions are a set of boxes; without, the last is one box.
  BoxArguments(const char* op, BoxArgument first, BoxArgument second, bool sets, IouWords words);

  // An uninitialised result with the batch's dimensions and then `trailing`.
  Tensor result(c10::SymIntArrayRef trailing = {}) const;
  // An uninitialised gradient for an operand, of its own shape; undefined unless `needed`.
  Tensor gradient_for(const Tensor& operand, bool needed) const;
  Shape shape(c10::SymIntArrayRef trailing) const;

  Checks checks;
  IouOptions options;
  at::ScalarType precision;  // in which to compute
  at::ScalarType result_type;
  Shape batch;

 private:
  const Tensor* first_;
};

}  // namespace warpbox
