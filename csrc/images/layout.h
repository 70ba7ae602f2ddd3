// Two tensors of one shape as the few dimensions that the image kernels take.
#pragma once

#include <array>
#include <optional>

#include "bridge/tensors.h"

namespace warpbox {

// An uninitialised dense tensor of `like`'s shape, with its dimensions in the same order in memory.
Tensor allocate_in_order_of(const Tensor& like, at::ScalarType type);

// `tensor` itself if it has `like`'s strides, which are dense, and otherwise a copy that has.
Tensor stored_like(const Tensor& tensor, const Tensor& like);

// One dimension, or several that have been merged, with its stride in each of the two tensors.
struct Span {
  int64_t size = 1;
  int64_t from_stride = 0, to_stride = 0;
  int64_t dim = -1;  // which one it is, if it was kept apart
};
using Spans = c10::SmallVector<Span, 6>;

// The dimensions in `to`'s order in memory, outermost first. Neighbours are merged where both
// tensors allow, except for those that are kept `apart`. Dimensions of size 1 are left out.
Spans merged_spans(const Tensor& from, const Tensor& to, std::array<int64_t, 2> apart = {-1, -1});

// How many elements are adjacent in both tensors. If the innermost span is dense in both and was
// not kept apart, this removes it and returns its size. Otherwise it returns 1.
int64_t take_dense_segment(Spans& spans);

}  // namespace warpbox
