// The parts of the image operators that mats call too, since they write into memory of their own.
#pragma once

#include <optional>
#include <string_view>

#include "bridge/checks.h"
#include "images/jobs.h"

namespace warpbox {

Activation parse_activation(const Checks& checks, std::string_view word);

// `requested`, or by default x's own type if that is floating-point, and otherwise float32.
at::ScalarType scale_result_type(const Tensor& x, std::optional<at::ScalarType> requested);

// `out` has x's shape and dense rows. It may be x itself, but not overlap it otherwise.
void scale_into(const Tensor& x, const Tensor& out, const ScaleOptions& options);

// Copies or flips an [H, W, C] image with dense pixels into another that it does not overlap.
void copy_pixels(const Tensor& from, const Tensor& to, bool reverse_rows = false,
                 bool reverse_pixels = false);

// Refuses an image, or a result, that is too large to resize.
void check_resizable(const Checks& checks, const char* name, int64_t height, int64_t width);

// Bilinear, with no antialiasing. Both are [H, W, C] with dense pixels, and have one dtype.
void resize_pixels(const Tensor& from, const Tensor& to);

}  // namespace warpbox
