// How operators hand work to kernels.
//
// A job is a plain struct of views and options. Each back end runs it with an overload of `run`,
// chosen by the type of the first argument.
#pragma once

#include <cstddef>
#include <cstdint>

namespace warpbox {

// Uninitialised memory on the job's device, aligned to 64 bytes, that lasts as long as the job.
// Only the thread that runs the job may allocate.
class Scratch {
 public:
  template <class T>
  T* allocate(int64_t count) {
    return static_cast<T*>(allocate_bytes(static_cast<size_t>(count) * sizeof(T)));
  }

 protected:
  ~Scratch() = default;
  virtual void* allocate_bytes(size_t bytes) = 0;
};

// 16-byte vectors: SSE2 or NEON.
struct Portable {
  Scratch* scratch;
};
struct Avx2 {
  Scratch* scratch;
};
struct Avx512 {
  Scratch* scratch;
};
struct Cuda {
  Scratch* scratch;
  void* stream;
  int multiprocessors;
};

}  // namespace warpbox

// A `*_cpu.cpp` file defines the first three, once for all, and a `*_cuda.cu` file the last.
#define WARPBOX_DECLARE_KERNELS(Job) \
  void run(Portable, const Job&);    \
  void run(Avx2, const Job&);        \
  void run(Avx512, const Job&);      \
  void run(Cuda, const Job&)
