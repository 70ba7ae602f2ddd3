// From tensors whose leading dimensions broadcast to the batches that kernels take.
#pragma once

#include <cstdint>

#include "boxes/batch.h"
#include "bridge/tensors.h"

namespace warpbox {

// Numbers the items of a broadcast shape, and presents tensors by those numbers. Only a tensor that
// needs more than kMostBatchDims strides is copied, and that copy lives as long as this does.
class FlatBatch {
 public:
  // In row-major order.
  explicit FlatBatch(c10::SymIntArrayRef shape);

  // In an order that lets a kernel sum the gradient of `operand`: if that has n items of its own,
  // item i of the batch uses number i % n. Its last `trailing` dimensions make up one item.
  FlatBatch(c10::SymIntArrayRef shape, const Tensor& operand, int trailing);

  int64_t size() const { return size_; }

  // The batch, and then the tensor's last kRank - 1 dimensions.
  template <int kRank>
  Batch<kRank> view(const Tensor& tensor) {
    if (!tensor.defined()) return {};
    Batch<kRank> batch{view_of<kRank>(tensor)};
    batch.dims = merge_dims(tensor, kRank - 1, batch.size, batch.stride);
    if (batch.dims > kMostBatchDims) return view<kRank>(ordered_copy(tensor, kRank - 1));
    batch.items.size[0] = size_;
    batch.items.stride[0] = 1;
    return batch;
  }

 private:
  // Fills in as few sizes and strides as describe the tensor, and says how many, or that there are
  // too many.
  int merge_dims(const Tensor& tensor, int trailing, int64_t* sizes, int64_t* strides) const;
  const Tensor& ordered_copy(const Tensor& tensor, int trailing);
  // The dimension of `tensor` that corresponds to the shape's `dim`, or -1 if it is broadcast
  // there.
  int64_t own_dim(int64_t dim, const Tensor& tensor, int trailing) const;

  c10::DimVector shape_;
  c10::DimVector order_;  // of the dimensions, from the outermost
  int64_t size_;
  c10::SmallVector<Tensor, 4> copies_;
};

// A contiguous result with all but its last kRank - 1 dimensions merged.
template <int kRank>
MutableView<kRank> merged_view(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  MutableView<kRank> view = mutable_view_of<kRank>(tensor);
  view.size[0] = c10::multiply_integers(tensor.sizes().slice(0, tensor.dim() - (kRank - 1)));
  view.stride[0] = c10::multiply_integers(view.size + 1, view.size + kRank);
  return view;
}

}  // namespace warpbox
