// Kernels that nvcc compiled, such as PyTorch's own, cannot run here. Launching one is an error
// that names it. The exception is torch.cuda._sleep, since all work counts as slow anyway.
#include <string>
#include <unordered_map>

#include "runtime/api.h"

namespace simulator {
namespace {

using Names = std::unordered_map<const void*, const char*>;

thread_local cudaStream_t configured_stream = nullptr;

cudaError_t launch(const void* kernel, cudaStream_t stream) {
  return api([&] {
    const auto found = immortal<Names>().find(kernel);
    const std::string name = found == immortal<Names>().end() ? "a kernel" : found->second;
    if (name.find("spin_kernel") == std::string::npos) {
      fault(cudaErrorNotSupported, name + " is machine code for a GPU, which is not simulated");
    }
    submit(stream, {Kind::kAten, "sleep", [] { return Outcome{}; }});
  });
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): what nvcc's code calls
SIMULATOR_EXPORT void** __cudaRegisterFatBinary(void* /*binary*/) { return &immortal<void*>(); }
SIMULATOR_EXPORT void __cudaRegisterFatBinaryEnd(void** /*module*/) {}
SIMULATOR_EXPORT void __cudaUnregisterFatBinary(void** /*module*/) {}
SIMULATOR_EXPORT void __cudaRegisterVar(void** /*module*/) {}
SIMULATOR_EXPORT void __cudaRegisterFunction(void** /*module*/, const void* kernel, char* /*code*/,
                                             const char* name) {
  immortal<Names>()[kernel] = name;
}

SIMULATOR_EXPORT unsigned __cudaPushCallConfiguration(dim3 /*grid*/, dim3 /*block*/,
                                                      size_t /*shared*/, cudaStream_t stream) {
  configured_stream = stream;
  return 0;
}
SIMULATOR_EXPORT cudaError_t __cudaPopCallConfiguration(dim3* /*grid*/, dim3* /*block*/,
                                                        size_t* /*shared*/, cudaStream_t* stream) {
  *stream = configured_stream;
  return cudaSuccess;
}
SIMULATOR_EXPORT cudaError_t __cudaGetKernel(const void** handle, const void* kernel) {
  *handle = kernel;
  return cudaSuccess;
}
SIMULATOR_EXPORT cudaError_t __cudaLaunchKernel(const void* kernel, dim3 /*grid*/, dim3 /*block*/,
                                                void** /*arguments*/, size_t /*shared*/,
                                                cudaStream_t stream) {
  return launch(kernel, stream);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

SIMULATOR_EXPORT cudaError_t cudaLaunchKernel(const void* kernel, dim3 /*grid*/, dim3 /*block*/,
                                              void** /*arguments*/, size_t /*shared*/,
                                              cudaStream_t stream) {
  return launch(kernel, stream);
}

}  // namespace simulator
