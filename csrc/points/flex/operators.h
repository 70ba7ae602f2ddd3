// The four operators of conv_ops.cpp, as the derivatives and the autocast rule call them.
#pragma once

#include <optional>

#include "bridge/autograd.h"
#include "bridge/tensors.h"

namespace warpbox {

using Convolution = Tensor(const Tensor& features, const Tensor& positions, const Tensor& neighbors,
                           const Tensor& theta, const Tensor& bias,
                           const std::optional<Tensor>& query,
                           const std::optional<Tensor>& inverse);
template <bool kTransposed>
Convolution convolve;

// The gradient of sum(flex_conv(features, ...) * other) by theta and bias, stacked in that order:
// [Dp + 1, Din, Dout].
Tensor weight_gradient(const Tensor& features, const Tensor& other, const Tensor& positions,
                       const Tensor& neighbors, const std::optional<Tensor>& query,
                       const std::optional<Tensor>& inverse);

// The gradient of the same sum by the points' and then the centres' positions: [B, Dp, N + M].
Tensor position_gradient(const Tensor& features, const Tensor& other, const Tensor& neighbors,
                         const Tensor& theta, const std::optional<Tensor>& inverse);

constexpr Operator<convolve<false>> kConv{"flex_conv"};
constexpr Operator<convolve<true>> kConvTranspose{"flex_conv_transpose"};
constexpr Operator<weight_gradient> kWeightGradient{"_flex_weight_gradient"};
constexpr Operator<position_gradient> kPositionGradient{"_flex_position_gradient"};

}  // namespace warpbox
