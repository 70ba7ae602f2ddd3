// The arguments that all box operators share, checked.
#pragma once

#include <string_view>

#include "adapter/checks.h"
#include "boxes/jobs.h"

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
  // A gradient for one of the two tensors, as broadcast to the batch; undefined unless `needed`.
  Tensor gradient_for(const Tensor& boxes, bool needed) const;
  Shape shape(c10::SymIntArrayRef trailing) const;

  Checks checks;
  IouOptions options;
  at::ScalarType precision = at::kFloat;
  Shape batch;

 private:
  const Tensor* first_;
  int trailing_dims_;
};

}  // namespace warpbox
