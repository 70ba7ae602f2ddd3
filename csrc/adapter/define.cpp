#include "adapter/define.h"

#include <ATen/EmptyTensor.h>

#include "adapter/checks.h"

namespace warpbox {

void require_data(const char* schema, size_t place, const at::Tensor& tensor) {
  if (!tensor.defined() || tensor.is_meta() || tensor.numel() == 0) return;
  const size_t needed = at::detail::computeStorageNbytes(
      tensor.sizes(), tensor.strides(), tensor.itemsize(), tensor.storage_offset());
  const bool allocated = tensor.has_storage() && tensor.storage().data() != nullptr;
  const size_t held = allocated ? tensor.storage().nbytes() : 0;
  if (held >= needed) return;

  const c10::FunctionSchema parsed = torch::jit::parseSchema(schema);
  const char* name = parsed.arguments()[place].name().c_str();
  Checks(parsed.name().c_str(), name, tensor)
      .fail(name, c10::str("have its data, which takes ", needed, " bytes of storage"),
            c10::str(held, " bytes. Was its storage freed or resized?"));
}

}  // namespace warpbox
