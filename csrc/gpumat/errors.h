#pragma once

#include "bridge/checks.h"

namespace warpbox::gpumat {

inline OperatorName qualified(const char* op) { return {"gpumat.", op}; }

// Raises ValueError. The words go on "<argument> must <expectation>, but got <what came>".
template <class... Words>
void require(bool condition, const char* op, const Words&... words) {
  TORCH_CHECK_VALUE(condition, qualified(op).says(c10::str(words...)));
}

}  // namespace warpbox::gpumat
