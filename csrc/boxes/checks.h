// What every box operator asks of a tensor of boxes and of its format.
#pragma once

#include <string_view>

#include "boxes/format.h"
#include "bridge/checks.h"

namespace warpbox {

BoxFormat parse_format(const Checks& checks, std::string_view fmt);

// With `sets`, the last two dimensions are a set of boxes; without, the last is one box.
void check_boxes(const Checks& checks, const char* name, const Tensor& boxes, BoxFormat format,
                 bool sets);

// The type to compute in. It is double for wide integers too, which float would round.
at::ScalarType box_precision(const Tensor& boxes);

}  // namespace warpbox
