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

struct Span {
  int64_t size = 1;
  int64_t from_stride = 0, to_stride = 0;
  int64_t dim = -1;  // which one it is, if it was kept apart
};
using Spans = c10::SmallVector<Span, 6>;

// The dimensions in `to`'s order in memory, outermost first. Neighbours are merged where both
// tensors allow, except for those that are kept `apart`. Dimensions of size 1 are left out.
Spans merged_spans(const Tensor& from, const Tensor& to, std::array<int64_t, 2> apart = {-1, -1});

// Removes the innermost span if it is dense in both tensors and was not kept apart, and returns
// its size, or else 1.
int64_t take_dense_run(Spans& spans);

}  // namespace warpbox
