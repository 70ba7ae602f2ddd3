// The tensors behind mats: [H, W, C], with dense pixels and rows that do not overlap.
#pragma once

#include <c10/core/impl/LocalDispatchKeySet.h>

#include <cstdint>

#include "bridge/tensors.h"
#include "gpumat/type.h"

namespace warpbox::gpumat {

struct Format {
  // Of a [H, W] or [H, W, C] tensor.
  static Format of(const Tensor& tensor);

  int64_t row_elements() const { return cols * type.channels; }
  // Refuses sizes and types that no mat has.
  void check(const char* op) const;
  bool operator==(const Format&) const = default;

  int64_t rows;
  int64_t cols;
  Type type;
};
std::ostream& operator<<(std::ostream& out, const Format& format);

// While one exists, PyTorch's operators only compute. Mats have no gradients, and must stay out of
// autocast and of the modes that trace a model, whose tensors have no data.
class PlainDispatch {
  c10::impl::ForceDispatchKeyGuard guard_{
      c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
      c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset};
};

// Refuses a tensor whose values are not in its memory: a sparse, fake or lazily negated one, or one
// whose storage has been freed.
void require_values(const char* op, const char* name, const Tensor& tensor);

// The row stride of an array that a mat can borrow. Any other is refused. Strides count elements.
int64_t checked_pitch(const char* op, at::IntArrayRef sizes, at::IntArrayRef strides);

// Another header for `base`'s memory and version counter, `offset` elements further on. Unlike a
// view, it takes no part in autograd, and is the same in every mode of the dispatcher.
Tensor alias(const Tensor& base, const Format& format, int64_t pitch, int64_t offset = 0);

Tensor allocate_pixels(const Format& format, c10::Device device);

}  // namespace warpbox::gpumat
