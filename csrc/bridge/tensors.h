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

// How many bytes the tensor's storage lacks. It can shrink under a tensor, as when FSDP frees one.
size_t missing_bytes(const Tensor& tensor);

// Whether an operator is finished once it has allocated its outputs.
inline bool nothing_to_compute(const Tensor& tensor) {
  return tensor.is_meta() || tensor.numel() == 0;
}

// The view at `data` of the tensor's last kRank dimensions. A bool is a byte that is 0 or not.
template <int kRank, class Data>
View<kRank, Data> view_at(Data* data, const Tensor& tensor) {
  const at::ScalarType type = tensor.scalar_type();
  const std::optional<DType> dtype = kernel_dtype(type == at::kBool ? at::kByte : type);
  TORCH_INTERNAL_ASSERT(dtype, "an operator must refuse ", type, ", which no kernel takes");
  View<kRank, Data> view{data, *dtype};
  for (int dim = 0; dim < kRank; ++dim) {
    const int64_t source = tensor.dim() - kRank + dim;
    view.size[dim] = source < 0 ? 1 : tensor.size(source);
    view.stride[dim] = source < 0 ? 0 : tensor.stride(source);
  }
  return view;
}

// The tensor's last kRank dimensions, to read or to write. An undefined one gives an absent view.
template <int kRank>
View<kRank> view_of(const Tensor& tensor) {
  return tensor.defined() ? view_at<kRank>(tensor.const_data_ptr(), tensor) : View<kRank>{};
}
template <int kRank>
MutableView<kRank> mutable_view_of(const Tensor& tensor) {
  return tensor.defined() ? view_at<kRank>(tensor.mutable_data_ptr(), tensor)
                          : MutableView<kRank>{};
}

}  // namespace warpbox
