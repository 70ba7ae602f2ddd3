#include "runtime/devices.h"

#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <string>

#include "runtime/api.h"

namespace simulator {
namespace {

struct Model {
  const char* name;
  int major, minor, multiprocessors;
};

// The second is the oldest kind that warpbox supports. It is also so small that test inputs reach
// the loops and chunks that a whole GPU takes only for huge ones.
constexpr Model kModels[kDevices] = {{"Simulated H100", 9, 0, 132}, {"Simulated tiny T4", 7, 5, 1}};

thread_local int chosen_device = 0;

const Model& model_of(int device) {
  if (device < 0 || device >= kDevices) throw Error(cudaErrorInvalidDevice, "invalid device");
  return kModels[device];
}

CUresult not_simulated() { return CUDA_ERROR_NOT_SUPPORTED; }

}  // namespace

int current_device() { return chosen_device; }

SIMULATOR_EXPORT cudaError_t cudaGetDeviceCount(int* count) {
  return api([&] { *count = kDevices; });
}

SIMULATOR_EXPORT cudaError_t cudaGetDevice(int* device) {
  return api([&] { *device = chosen_device; });
}

SIMULATOR_EXPORT cudaError_t cudaSetDevice(int device) {
  return api([&] {
    model_of(device);
    chosen_device = device;
  });
}

SIMULATOR_EXPORT cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return api([&] {
    const Model& model = model_of(device);
    *properties = {};
    std::snprintf(properties->name, sizeof(properties->name), "%s", model.name);
    properties->major = model.major;
    properties->minor = model.minor;
    properties->multiProcessorCount = model.multiprocessors;
    properties->totalGlobalMem = kDeviceBytes;
    properties->warpSize = 32;
    properties->maxThreadsPerBlock = 1024;
    properties->maxThreadsPerMultiProcessor = 2048;
  });
}

SIMULATOR_EXPORT cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute,
                                                    int device) {
  return api([&] {
    switch (attribute) {
      case cudaDevAttrMultiProcessorCount: *value = model_of(device).multiprocessors; break;
      case cudaDevAttrComputeCapabilityMajor: *value = model_of(device).major; break;
      case cudaDevAttrComputeCapabilityMinor: *value = model_of(device).minor; break;
      default:
        throw Error(cudaErrorNotSupported,
                    "device attribute " + std::to_string(attribute) + " is not simulated");
    }
  });
}

SIMULATOR_EXPORT cudaError_t cudaDeviceCanAccessPeer(int* can, int /*device*/, int /*peer*/) {
  return api([&] { *can = 0; });
}

SIMULATOR_EXPORT cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

SIMULATOR_EXPORT cudaError_t cudaRuntimeGetVersion(int* version) {
  return cudaDriverGetVersion(version);
}

// This library is also the driver, of which PyTorch asks only whether a device has a context.
SIMULATOR_EXPORT cudaError_t cudaGetDriverEntryPointByVersion(
    const char* name, void** function, unsigned /*version*/, unsigned long long /*flags*/,
    cudaDriverEntryPointQueryResult* result) {
  *function = dlsym(RTLD_DEFAULT, name);
  if (*function == nullptr) *function = reinterpret_cast<void*>(not_simulated);
  if (result != nullptr) *result = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}

SIMULATOR_EXPORT CUresult cuDevicePrimaryCtxGetState(CUdevice /*device*/, unsigned* flags,
                                                     int* active) {
  *flags = 0;
  *active = 1;
  return CUDA_SUCCESS;
}

SIMULATOR_EXPORT CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = reinterpret_cast<CUcontext>(&chosen_device);
  return CUDA_SUCCESS;
}

}  // namespace simulator
