#include "gpumat/device.h"

#include <ATen/Context.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#ifdef WARPBOX_WITH_CUDA
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAFunctions.h>
#endif

#include <atomic>

#include "gpumat/errors.h"

namespace warpbox::gpumat {
namespace {

std::atomic<bool> host_chosen = false;

OptionalDevice gpu_holding([[maybe_unused]] const void* address) {
#ifdef WARPBOX_WITH_CUDA
  if (device_count() == 0) return std::nullopt;
  cudaPointerAttributes attributes{};
  C10_CUDA_CHECK(cudaPointerGetAttributes(&attributes, address));
  if (attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged) {
    return c10::Device(c10::kCUDA, static_cast<c10::DeviceIndex>(attributes.device));
  }
#endif
  return std::nullopt;
}

}  // namespace

int64_t device_count() {
#ifdef WARPBOX_WITH_CUDA
  return c10::cuda::device_count();
#else
  return 0;
#endif
}

void set_device(c10::Device device) {
  device = resolve_device(device);
  if (device.is_cuda()) c10::impl::VirtualGuardImpl(c10::kCUDA).setDevice(device);
  host_chosen = device.is_cpu();
}

c10::Device resolve_device(OptionalDevice device) {
  const c10::Device wanted =
      device.value_or(host_chosen || device_count() == 0 ? c10::kCPU : c10::kCUDA);
  if (wanted.is_cpu()) return c10::kCPU;
  require(wanted.is_cuda() && device_count() > 0 && wanted.index() < device_count(), "GpuMat",
          "device must be the CPU or one of the ", device_count(), " usable GPUs, but got ",
          wanted);
  at::globalContext().lazyInitDevice(c10::kCUDA);
  return wanted.has_index() ? wanted : c10::impl::VirtualGuardImpl(c10::kCUDA).getDevice();
}

c10::Device device_of_address(const void* address, OptionalDevice claimed) {
  constexpr const char* kOp = "createGpuMatFromCudaMemory";
  const OptionalDevice gpu = gpu_holding(address);
  require(gpu || (claimed ? claimed->is_cpu() : host_chosen.load()), kOp,
          "address must be in a GPU's memory (for host memory, pass device='cpu'), but got ",
          address);
  const c10::Device found = gpu.value_or(c10::kCPU);
  if (claimed) {
    require(claimed->type() == found.type() && (!gpu || !claimed->has_index() || claimed == gpu),
            kOp, "address must be on ", *claimed, ", but got one on ", found);
  }
  return resolve_device(found);
}

}  // namespace warpbox::gpumat
