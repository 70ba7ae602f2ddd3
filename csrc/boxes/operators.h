// The box operators that mats call too.
#pragma once

#include <string_view>

#include "bridge/tensors.h"

namespace warpbox {

Tensor box_iou(const Tensor& boxes1, const Tensor& boxes2, std::string_view fmt,
               std::string_view kind, bool aligned, double eps, bool detach_alpha);

}  // namespace warpbox
