// Running a job on a tensor's device.
#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/Device.h>
#include <c10/util/FunctionRef.h>
#include <c10/util/SmallVector.h>

#include <cstdint>
#include <typeinfo>

#include "core/job.h"
#include "core/portability.h"

namespace warpbox {

// Scratch memory from PyTorch's allocator, which on CUDA keeps it until the stream is done with it.
class DeviceScratch final : public Scratch {
 public:
  explicit DeviceScratch(c10::Device device) : device_(device) {}

 private:
  void* allocate_bytes(size_t bytes) override;

  c10::Device device_;
  c10::SmallVector<c10::DataPtr, 4> blocks_;
};

enum class InstructionSet : uint8_t { kPortable, kAvx2, kAvx512 };

// The same as PyTorch's own, so ATEN_CPU_CAPABILITY chooses for both.
InstructionSet instruction_set();

// Calls `body` with `device` current and with its current stream.
void with_cuda(c10::Device device, c10::function_ref<void(Cuda)> body);

// While set, takes every job for CPU tensors. The tests put emulated CUDA kernels here.
using JobInterceptor = void (*)(const char* job_type, const void* job);
extern "C" WARPBOX_EXPORT JobInterceptor warpbox_job_interceptor;

// Meta tensors have no data, so for them there is nothing to do.
template <class Job>
void execute(c10::Device device, const Job& job) {
  if (device.is_meta()) return;
  if (!device.is_cpu()) {
    return with_cuda(device, [&]([[maybe_unused]] Cuda cuda) {
#ifdef WARPBOX_WITH_CUDA
      run(cuda, job);
#endif
    });
  }
  if (warpbox_job_interceptor != nullptr) return warpbox_job_interceptor(typeid(Job).name(), &job);
  DeviceScratch scratch(device);
#ifdef __x86_64__
  if (instruction_set() == InstructionSet::kAvx512) return run(Avx512{&scratch}, job);
  if (instruction_set() == InstructionSet::kAvx2) return run(Avx2{&scratch}, job);
#endif
  run(Portable{&scratch}, job);
}

}  // namespace warpbox
