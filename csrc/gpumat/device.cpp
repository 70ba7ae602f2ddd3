#include "gpumat/device.h"

#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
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
std::atomic<bool> cuda_started = false;

// In Python, torch puts off calls such as manual_seed until its own first use of CUDA. The package
// defines this operator to run them.
void start_cuda() {
  if (cuda_started) return;
  if (const auto op = c10::Dispatcher::singleton().findSchema({"warpbox::_start_cuda", ""})) {
    torch::jit::Stack no_arguments;
    op->redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &no_arguments);
  }
  at::globalContext().lazyInitDevice(c10::kCUDA);
  cuda_started = true;
}

OptionalDevice gpu_holding([[maybe_unused]] const void* address,
                           [[maybe_unused]] bool host_allowed) {
#ifdef WARPBOX_WITH_CUDA
  if (device_count() == 0) return std::nullopt;
  cudaPointerAttributes attributes{};
  const cudaError_t status = cudaPointerGetAttributes(&attributes, address);
  if (host_allowed && status == cudaErrorInitializationError) return std::nullopt;  // after a fork
  C10_CUDA_CHECK(status);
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
  // Even counting the GPUs starts the driver, after which a forked child cannot use CUDA.
  if (device ? device->is_cpu() : host_chosen || device_count() == 0) return c10::kCPU;
  const c10::Device wanted = device.value_or(c10::kCUDA);
  require(wanted.is_cuda() && device_count() > 0 && wanted.index() < device_count(), "GpuMat",
          "device must be the CPU or one of the ", device_count(), " usable GPUs, but got ",
          wanted);
  start_cuda();
  return wanted.has_index() ? wanted : c10::impl::VirtualGuardImpl(c10::kCUDA).getDevice();
}

c10::Device device_of_address(const void* address, OptionalDevice claimed) {
  constexpr const char* kOp = "createGpuMatFromCudaMemory";
  const bool host_allowed = claimed ? claimed->is_cpu() : host_chosen.load();
  if (claimed && host_allowed && !cuda_started) return c10::kCPU;
  const OptionalDevice gpu = gpu_holding(address, host_allowed);
  require(gpu || host_allowed, kOp,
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
