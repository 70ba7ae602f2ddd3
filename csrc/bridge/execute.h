// Running a job on a tensor's device.
#pragma once

#include <c10/core/Device.h>
#include <c10/util/FunctionRef.h>

#include <cstdint>

#include "bridge/workspace.h"
#include "core/job.h"

namespace warpbox {

enum class InstructionSet : uint8_t { kPortable, kAvx2, kAvx512 };

// The same as PyTorch's own, so ATEN_CPU_CAPABILITY chooses for both.
InstructionSet instruction_set();

// Calls `body` with `device` current and with its current stream.
void with_cuda(c10::Device device, c10::function_ref<void(Cuda)> body);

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
  TorchWorkspace workspace(device);
#ifdef __x86_64__
  if (instruction_set() == InstructionSet::kAvx512) return run(Avx512{{&workspace}}, job);
  if (instruction_set() == InstructionSet::kAvx2) return run(Avx2{{&workspace}}, job);
#endif
  run(Portable{{&workspace}}, job);
}

}  // namespace warpbox
