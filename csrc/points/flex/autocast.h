// Flex-convolution under torch.autocast. Only the features are cast: offsets need the positions'
// full precision, and the kernels convert the weights themselves.
#pragma once

#include <ATen/autocast_mode.h>

#include "points/flex/operators.h"

namespace warpbox {

template <c10::DeviceType kDevice, const auto* kOperator>
Tensor autocast_features(const Tensor& features, const Tensor& positions, const Tensor& neighbors,
                         const Tensor& theta, const Tensor& bias,
                         const std::optional<Tensor>& query, const std::optional<Tensor>& inverse) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const at::ScalarType type = at::autocast::get_autocast_dtype(kDevice);
  return (*kOperator)(at::autocast::cached_cast(type, features, kDevice), positions, neighbors,
                      theta, bias, query, inverse);
}

template <c10::DeviceType kDevice>
void register_autocast(torch::Library& library) {
  library.impl(kConv.name, &autocast_features<kDevice, &kConv>);
  library.impl(kConvTranspose.name, &autocast_features<kDevice, &kConvTranspose>);
}

}  // namespace warpbox
