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

// Presents tensors with their leading dimensions broadcast to one shape and merged into one.
// Where no single stride does that, it makes a copy, which lives as long as it does.
class FlatBatch {
 public:
  explicit FlatBatch(c10::SymIntArrayRef shape)
      : shape_(c10::asIntArrayRefUnchecked(shape)), size_(c10::multiply_integers(shape_)) {}

  int64_t size() const { return size_; }

  // The batch, and then the tensor's last kRank - 1 dimensions.
  template <int kRank>
  View<kRank> view(const Tensor& tensor) {
    if (!tensor.defined()) return {};
    const std::optional<int64_t> stride = merged_stride(tensor, kRank - 1);
    if (!stride) return view_of<kRank>(merged_copy(tensor, kRank - 1));
    View<kRank> result = view_of<kRank>(tensor);
    result.size[0] = size_;
    result.stride[0] = *stride;
    return result;
  }

 private:
  std::optional<int64_t> merged_stride(const Tensor& tensor, int trailing) const;
  const Tensor& merged_copy(const Tensor& tensor, int trailing);

  c10::DimVector shape_;
  int64_t size_;
  c10::SmallVector<Tensor, 4> copies_;
};

}  // namespace warpbox
