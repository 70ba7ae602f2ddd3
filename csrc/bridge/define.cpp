#include "bridge/define.h"

#include "bridge/checks.h"

namespace warpbox {

void require_data(const char* schema, size_t place, const at::Tensor& tensor) {
  if (!tensor.defined() || tensor.is_meta() || missing_bytes(tensor) == 0) return;
  const c10::FunctionSchema parsed = torch::jit::parseSchema(schema);
  const char* name = parsed.arguments()[place].name().c_str();
  Checks(parsed.name().c_str(), name, tensor)
      .fail(name, "have its data",
            c10::str("a storage that is ", missing_bytes(tensor),
                     " bytes too small. Was it freed or resized?"));
}

}  // namespace warpbox
