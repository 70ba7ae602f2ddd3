// What all stand-ins for CUDA's functions have in common: one lock, and errors as return codes.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <mutex>
#include <stdexcept>
#include <string>

#include "runtime/simulator.h"

#define SIMULATOR_EXPORT extern "C" __attribute__((visibility("default")))

namespace simulator {

struct Error : std::runtime_error {
  Error(cudaError_t status, const std::string& reason) : runtime_error(reason), code(status) {}
  cudaError_t code;
};

// A mistake of the program's, for which CUDA has this code.
[[noreturn]] void fault(cudaError_t code, const std::string& reason);

// Guards all of the simulator's state. Throws in a child that was forked after CUDA was first used.
std::unique_lock<std::recursive_mutex> enter();

// Runs `body` under the lock, and returns the code of the Error that it throws, if any.
cudaError_t api(const std::function<void()>& body);

// State that must outlast the destructors of PyTorch's own statics, which still call CUDA.
template <class T>
T& immortal() {
  static T* const instance = new T;
  return *instance;
}

}  // namespace simulator
