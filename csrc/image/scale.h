// What tensors and mats share of scale.
#pragma once

#include <string_view>

#include "adapter/checks.h"
#include "image/jobs.h"

namespace warpbox {

Activation parse_activation(const Checks& checks, std::string_view word);

// `out` has x's shape and dense rows. It may be x itself, but not overlap it otherwise.
void scale_into(const Tensor& x, const Tensor& out, const ScaleOptions& options);

}  // namespace warpbox
