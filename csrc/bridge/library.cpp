// The operators' namespace. Each family adds its own to it.
#include <torch/library.h>

#include <string>

#include "bridge/execute.h"

namespace warpbox {
namespace {

// NOLINTNEXTLINE(modernize-use-string-view): an operator cannot return one
std::string instruction_set_name() {
  switch (instruction_set()) {
    case InstructionSet::kAvx512: return "AVX-512";
    case InstructionSet::kAvx2: return "AVX2";
    default: return "portable";
  }
}

}  // namespace

TORCH_LIBRARY(warpbox, library) { library.def("_instruction_set", instruction_set_name); }

}  // namespace warpbox
