#include "boxes/flat_batch.h"

#include <algorithm>
#include <numeric>

namespace warpbox {

FlatBatch::FlatBatch(c10::SymIntArrayRef shape)
    : shape_(c10::asIntArrayRefUnchecked(shape)),
      order_(shape.size()),
      size_(c10::multiply_integers(shape_)) {
  std::iota(order_.begin(), order_.end(), 0);
}

FlatBatch::FlatBatch(c10::SymIntArrayRef shape, const Tensor& operand, int trailing)
    : FlatBatch(shape) {
  std::ranges::stable_partition(order_,
                                [&](int64_t dim) { return own_dim(dim, operand, trailing) < 0; });
}

int64_t FlatBatch::own_dim(int64_t dim, const Tensor& tensor, int trailing) const {
  const int64_t own = dim - std::ssize(shape_) + tensor.dim() - trailing;
  return own < 0 || tensor.size(own) == 1 ? -1 : own;
}

int FlatBatch::merge_dims(const Tensor& tensor, int trailing, int64_t* sizes,
                          int64_t* strides) const {
  int dims = 0;
  for (int64_t place = std::ssize(order_) - 1; place >= 0; --place) {
    const int64_t dim = order_[place];
    if (shape_[dim] == 1) continue;
    const int64_t own = own_dim(dim, tensor, trailing);
    const int64_t stride = own < 0 ? 0 : tensor.stride(own);
    if (dims > 0 && stride == sizes[dims - 1] * strides[dims - 1]) {
      sizes[dims - 1] *= shape_[dim];
      continue;
    }
    if (dims == kMostBatchDims) return dims + 1;
    sizes[dims] = shape_[dim];
    strides[dims++] = stride;
  }
  return std::max(dims, 1);
}

const Tensor& FlatBatch::ordered_copy(const Tensor& tensor, int trailing) {
  c10::DimVector shape = shape_;
  shape.append(tensor.sizes().end() - trailing, tensor.sizes().end());
  c10::DimVector strides(shape.size());
  int64_t stride = 1;
  for (int64_t place = std::ssize(shape) - 1; place >= 0; --place) {
    const int64_t dim = place < std::ssize(order_) ? order_[place] : place;
    strides[dim] = stride;
    stride *= shape[dim];
  }
  return copies_.emplace_back(tensor.new_empty_strided(shape, strides).copy_(tensor));
}

}  // namespace warpbox
