#include "runtime/api.h"

#include <unistd.h>

#include <utility>

#include "runtime/log.h"

namespace simulator {
namespace {

// Plain data, since CUDA is still called while a thread's objects are being destroyed.
thread_local cudaError_t last_code = cudaSuccess;
thread_local char last_reason[1024];

}  // namespace

void fault(cudaError_t code, const std::string& reason) {
  log_fault(reason);
  throw Error(code, "simulated GPU: " + reason);
}

void fault(const std::string& reason) { fault(cudaErrorIllegalState, reason); }

std::unique_lock<std::recursive_mutex> enter() {
  static const pid_t first_user = getpid();
  if (getpid() != first_user) {
    throw Error(cudaErrorInitializationError, "initialization error: CUDA in a forked child");
  }
  return std::unique_lock(immortal<std::recursive_mutex>());
}

cudaError_t api(const std::function<void()>& body) {
  try {
    const auto lock = enter();
    body();
    return cudaSuccess;
  } catch (const Error& error) {
    std::snprintf(last_reason, sizeof(last_reason), "%s", error.what());
    return last_code = error.code;
  }
}

SIMULATOR_EXPORT cudaError_t cudaGetLastError() { return std::exchange(last_code, cudaSuccess); }
SIMULATOR_EXPORT cudaError_t cudaPeekAtLastError() { return last_code; }
SIMULATOR_EXPORT const char* cudaGetErrorString(cudaError_t /*error*/) { return last_reason; }

}  // namespace simulator
