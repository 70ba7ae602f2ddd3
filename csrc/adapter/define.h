#pragma once

#include <torch/library.h>

#include <string>
#include <string_view>

namespace warpbox {

// Defines an operator. One function checks, allocates and executes for the CPU, CUDA and Meta, so
// that their shapes, strides and errors cannot differ.
//
// Saved TorchScript models name these schemas: one may only gain trailing arguments with defaults.
template <auto kFunction>
void define(torch::Library& library, const char* schema) {
  library.def(schema, {at::Tag::pt2_compliant_tag});
  const std::string name(schema, std::string_view(schema).find('('));
  for (const auto key : {c10::DispatchKey::CPU, c10::DispatchKey::CUDA, c10::DispatchKey::Meta}) {
    library.impl(name.c_str(), torch::dispatch(key, TORCH_FN(kFunction)));
  }
}

}  // namespace warpbox
