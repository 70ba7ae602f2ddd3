// From tensors to the views that kernels take.
#pragma once

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <cstdint>
#include <optional>

#include "core/view.h"

namespace warpbox {

using at::Tensor;
using Shape = c10::SymDimVector;

// Empty for bool, complex, quantised and 8-bit floating-point types.
std::optional<DType> kernel_dtype(at::ScalarType type);

at::ScalarType scalar_type(DType dtype);

// The type in which to compute with these: double if any of them is, and otherwise float.
inline at::ScalarType real_type(at::TensorList tensors) {
  const auto is_double = [](const Tensor& tensor) { return tensor.scalar_type() == at::kDouble; };
  return std::ranges::any_of(tensors, is_double) ? at::kDouble : at::kFloat;
}

// An uninitialised contiguous tensor, or one with the given strides, on `like`'s device.
Tensor allocate(c10::SymIntArrayRef shape, at::ScalarType type, const Tensor& like);
Tensor allocate(c10::SymIntArrayRef shape, c10::SymIntArrayRef strides, at::ScalarType type,
                const Tensor& like);
Tensor allocate_on(c10::Device device, at::IntArrayRef shape, at::ScalarType type);

// Whether an operator is finished once it has allocated its outputs.
inline bool nothing_to_compute(const Tensor& tensor) {
  return tensor.is_meta() || tensor.numel() == 0;
}

// A view of the tensor's last kRank dimensions. An undefined tensor gives an absent view.
template <int kRank>
View<kRank> view_of(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  // Asking for mutable data would force a copy-on-write input to be copied.
  View<kRank> view{const_cast<void*>(tensor.const_data_ptr()),
                   kernel_dtype(tensor.scalar_type()).value_or(DType::kUInt8)};
  for (int dim = 0; dim < kRank; ++dim) {
    const int64_t source = tensor.dim() - kRank + dim;
    view.size[dim] = source < 0 ? 1 : tensor.size(source);
    view.stride[dim] = source < 0 ? 0 : tensor.stride(source);
  }
  return view;
}

}  // namespace warpbox
