#pragma once

#include <c10/util/Exception.h>

namespace warpbox::gpumat {

// Raises ValueError. The words go on "<argument> must <expectation>, but got <what came>".
template <class... Words>
void require(bool condition, const char* op, const Words&... words) {
  TORCH_CHECK_VALUE(condition, "warpbox.gpumat.", op, ": ", words...);
}

}  // namespace warpbox::gpumat
