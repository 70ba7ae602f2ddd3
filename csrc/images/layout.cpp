#include "images/layout.h"

#include <ATen/ops/empty_like.h>

#include <algorithm>

namespace warpbox {

Tensor allocate_in_order_of(const Tensor& like, at::ScalarType type) {
  if (!like.is_meta() && like.is_non_overlapping_and_dense()) {
    return allocate(like.sym_sizes(), like.sym_strides(), type, like);
  }
  return at::empty_like(like, like.options().dtype(type));
}

Tensor stored_like(const Tensor& tensor, const Tensor& like) {
  if (tensor.strides() == like.strides()) return tensor;
  return allocate_in_order_of(like, tensor.scalar_type()).copy_(tensor);
}

Spans merged_spans(const Tensor& from, const Tensor& to, std::array<int64_t, 2> apart) {
  Spans spans;
  for (int64_t dim = 0; dim < to.dim(); ++dim) {
    if (to.size(dim) == 1) continue;
    const bool kept = dim == apart[0] || dim == apart[1];
    spans.push_back({to.size(dim), from.stride(dim), to.stride(dim), kept ? dim : -1});
  }
  std::ranges::sort(spans, std::greater(), &Span::to_stride);

  Spans merged;
  for (const Span& span : spans) {
    Span* outer = merged.empty() ? nullptr : &merged.back();
    if (outer != nullptr && outer->dim < 0 && span.dim < 0 &&
        outer->from_stride == span.size * span.from_stride &&
        outer->to_stride == span.size * span.to_stride) {
      *outer = {outer->size * span.size, span.from_stride, span.to_stride};
    } else {
      merged.push_back(span);
    }
  }
  return merged;
}

int64_t take_dense_segment(Spans& spans) {
  if (spans.empty() || spans.back().dim >= 0) return 1;
  return spans.back().from_stride == 1 && spans.back().to_stride == 1 ? spans.pop_back_val().size
                                                                      : 1;
}

}  // namespace warpbox
