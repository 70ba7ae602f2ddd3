// How operators hand work to kernels.
//
// A job is a plain struct of views and options. Each back end runs it with an overload of `run`,
// chosen by the type of the first argument.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/view.h"

namespace warpbox {

// What a job borrows from PyTorch, on its device and stream. Only the thread that runs the job may
// use it.
class Workspace {
 public:
  // Uninitialised memory, aligned to 64 bytes, that lasts as long as the job.
  template <class T>
  T* allocate(int64_t count) {
    return static_cast<T*>(allocate_bytes(static_cast<size_t>(count) * sizeof(T)));
  }
  virtual void* allocate_bytes(size_t bytes) = 0;

  // Between any strides and dtypes.
  virtual void copy(const View<3>& from, const MutableView<3>& to) = 0;
  // Matrix products on a GPU. The factors and `product` have one dtype. So has `sum`, or from
  // generation 8 on it may be float beside bfloat16 factors. They use TF32 if the user allows it,
  // apart from the one in full precision.
  virtual void multiply(const View<2>& a, const View<2>& b, const MutableView<2>& product) = 0;
  virtual void multiply_in_full_precision(const View<2>& a, const View<2>& b,
                                          const MutableView<2>& product) = 0;
  virtual void multiply_add(const View<2>& a, const View<2>& b, const MutableView<2>& sum) = 0;
  // A stable sort. `order` tells where each of the sorted keys came from.
  virtual void sort(const View<1>& keys, void* sorted, int64_t* order) = 0;

  // PyTorch's intra-op threads, which CPU kernels reach through AnyCpu.
  using RangeFunction = void (*)(const void* context, int64_t begin, int64_t end);
  virtual void parallel_for(int64_t count, int64_t grain, RangeFunction function,
                            const void* context) const = 0;
  virtual int threads() const = 0;

 protected:
  ~Workspace() = default;
};

// The back ends. The CPU's three differ in the width of their vectors.
struct AnyCpu {
  // Calls `body(begin, end)` on ranges that cover [0, count), at most one to a thread and one for
  // every `grain` items.
  template <class Body>
  void parallel_for(int64_t count, int64_t grain, const Body& body) const {
    const Workspace::RangeFunction call = [](const void* context, int64_t begin, int64_t end) {
      (*static_cast<const Body*>(context))(begin, end);
    };
    workspace->parallel_for(count, grain, call, &body);
  }
  int threads() const { return workspace->threads(); }

  Workspace* workspace;
};
struct Portable : AnyCpu {};  // 16 bytes: SSE2 or NEON
struct Avx2 : AnyCpu {};
struct Avx512 : AnyCpu {};
struct Cuda {
  Workspace* workspace;
  void* stream;
  int multiprocessors;
  int generation;  // the compute capability's major number
};

}  // namespace warpbox

// A `*_cpu.cpp` file defines the first three, once for all, and a `*_cuda.cu` file the last.
#define WARPBOX_DECLARE_KERNELS(Job) \
  void run(Portable, const Job&);    \
  void run(Avx2, const Job&);        \
  void run(Avx512, const Job&);      \
  void run(Cuda, const Job&)
