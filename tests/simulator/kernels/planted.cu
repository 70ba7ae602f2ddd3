// Small kernels, each with a fault that can be switched on: the tests of the simulator itself.
//
//   planted NAME faulty|correct
//
// exits with 0 if the kernel ran cleanly and its result is right.
#include <cstdio>
#include <exception>
#include <functional>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "core/cuda/launch.h"
#include "core/cuda/memory.h"

// From the simulated runtime. CUDA's real header cannot stand beside its stand-in.
extern "C" {
int cudaMalloc(void** data, size_t bytes);  // NOLINT(readability-identifier-naming)
void simulator_record(bool on);
const char* simulator_take_operations();
}

namespace warpbox {
namespace {

constexpr int kThreads = 64;

// Each is given in[i] = i, with one spare element, and zeroed output.
using Kernel = void (*)(bool faulty, const int* in, int* out);

__global__ void missing_barrier(bool faulty, const int* in, int* out) {
  __shared__ int tile[kThreads];
  const int thread = thread_in_block();
  tile[thread] = in[thread];
  if (!faulty) __syncthreads();
  out[thread] = tile[thread / 2];
}

__global__ void missing_warp_sync(bool faulty, const int* in, int* out) {
  int* tile = dynamic_shared<int>();
  const int thread = thread_in_block();
  tile[thread] = 0;
  __syncthreads();
  tile[thread] = in[thread];
  if (!faulty) __syncwarp();
  out[thread] = tile[thread ^ 1];
}

__global__ void shared_address(bool faulty, const int* /*in*/, int* out) {
  int* counter = out + thread_in_block() / 2;
  if (faulty) {
    *counter += 1;
  } else {
    atomicAdd(counter, 1);
  }
}

__global__ void uninitialised_shared(bool faulty, const int* in, int* out) {
  __shared__ int sums[kThreads];
  const int thread = thread_in_block();
  if (!faulty) sums[thread] = 0;
  sums[thread] += in[thread];
  out[thread] = sums[thread];
}

__global__ void global_overrun(bool faulty, const int* in, int* out) {
  const int thread = thread_in_block();
  const volatile int next = in[thread + (faulty ? 2 : 1)];
  out[thread] = next * 0 + thread;
}

template <class T>
__global__ void shared_overrun(bool faulty, const T* in, T* out) {
  __shared__ T tile[kThreads];
  const int thread = thread_in_block();
  tile[thread] = in[thread];
  __syncthreads();
  const T* cells = tile;  // as a helper would see it, with no bound for UBSan to check
  const volatile T next = cells[faulty ? thread + 1 : (thread + 1) % kThreads];
  out[thread] = next * 0 + thread;
}

__global__ void misaligned_pack(bool faulty, const int* in, int* out) {
  const int thread = thread_in_block();
  const int shift = faulty ? 1 : 0;
  out[thread] = load_pack<4>(in + (thread & ~3) + shift)[thread % 4] - shift;
}

__global__ void divergent_barrier(bool faulty, const int* in, int* out) {
  const int thread = thread_in_block();
  if (!faulty || thread < 40) __syncthreads();
  out[thread] = in[thread];
}

__global__ void wrong_shuffle_mask(bool faulty, const int* in, int* out) {
  const int thread = thread_in_block();
  const bool takes_part = thread % kWarpSize < 16;
  const unsigned mask = faulty ? kWholeWarp : __ballot_sync(kWholeWarp, takes_part);
  out[thread] = takes_part ? __shfl_xor_sync(mask, in[thread], 1) ^ 1 : thread;
}

// Not a fault, but a cost that the trace counts.
__global__ void scattered_access(bool faulty, const int* in, int* out) {
  const int thread = thread_in_block();
  const int index = faulty ? thread % 8 * 8 + thread / 8 : thread;
  out[index] = in[index];
}

// The simulated GPU's memory is also the host's.
int* zeros_on_device(int count) {
  void* data = nullptr;
  cudaMalloc(&data, count * sizeof(int));
  return static_cast<int*>(std::memset(data, 0, count * sizeof(int)));
}

struct Plant {
  Kernel kernel;
  std::function<int(int)> expected = [](int index) { return index; };
};

bool gives_right_result(const std::string& name, bool faulty) {
  const std::map<std::string, Plant> plants = {
      {"missing_barrier", {missing_barrier, [](int index) { return index / 2; }}},
      {"missing_warp_sync", {missing_warp_sync, [](int index) { return index ^ 1; }}},
      {"shared_address", {shared_address, [](int index) { return index < kThreads / 2 ? 2 : 0; }}},
      {"uninitialised_shared", {uninitialised_shared}},
      {"global_overrun", {global_overrun}},
      {"shared_overrun", {shared_overrun<int>}},
      {"misaligned_pack", {misaligned_pack}},
      {"divergent_barrier", {divergent_barrier}},
      {"wrong_shuffle_mask", {wrong_shuffle_mask}},
      {"too_many_blocks", {scattered_access}},
      {"scattered_access", {scattered_access}},
  };
  const Plant& plant = plants.at(name);
  int* in = zeros_on_device(kThreads + 1);
  std::iota(in, in + kThreads + 1, 0);
  int* out = zeros_on_device(kThreads);
  simulator_record(true);
  const int64_t blocks = faulty && name == "too_many_blocks" ? int64_t{1} << 31 : 1;
  launch(plant.kernel, blocks, kThreads, kThreads * sizeof(int), nullptr, faulty, in, out);
  std::fputs(simulator_take_operations(), stdout);
  for (int index = 0; index < kThreads; ++index) {
    if (out[index] != plant.expected(index)) return false;
  }
  return true;
}

}  // namespace
}  // namespace warpbox

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words(argv, argv + argc);
    if (warpbox::gives_right_result(words.at(1), words.at(2) == "faulty")) return 0;
    std::puts("wrong result");
  } catch (const std::exception& error) {
    std::puts(error.what());
  }
  return 1;
}
