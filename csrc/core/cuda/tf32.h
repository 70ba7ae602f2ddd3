// A matrix product on the tensor cores, whatever precision the user has chosen for float32.
#pragma once

#include "core/view.h"

namespace warpbox {

// out = a · b, or with `add` out += a · b, on the current stream. From generation 8 on the factors
// are rounded to TF32, which has float16's precision and float32's range. All three are dense float
// matrices, and a factor may be the transpose of one.
void multiply_in_tf32(const View<2>& a, const View<2>& b, const MutableView<2>& out, bool add);

}  // namespace warpbox
