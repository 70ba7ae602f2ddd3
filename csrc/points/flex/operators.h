// The four operators of conv_ops.cpp, which the derivatives in conv_autograd.cpp call.
#pragma once

#include <optional>

#include "bridge/tensors.h"

namespace warpbox {

using Convolution = Tensor(const Tensor& features, const Tensor& positions, const Tensor& neighbors,
                           const Tensor& theta, const Tensor& bias,
                           const std::optional<Tensor>& query);
template <bool kTransposed>
Convolution convolve;

// The gradient of ⟨flex_conv(features, ...), other⟩ by theta and then bias: [Dp + 1, Din, Dout].
Tensor weight_gradient(const Tensor& features, const Tensor& other, const Tensor& positions,
                       const Tensor& neighbors, const std::optional<Tensor>& query);

// The gradient of the same by the points' and then the centres' positions: [B, Dp, N + M].
Tensor position_gradient(const Tensor& features, const Tensor& other, const Tensor& neighbors,
                         const Tensor& theta);

}  // namespace warpbox
