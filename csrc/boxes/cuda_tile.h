// What the CUDA kernels of all metrics share.
#pragma once

#include <cstdint>

#include "boxes/metric.h"
#include "core/cuda/launch.h"
#include "core/cuda/memory.h"

namespace warpbox {

// Doubles, which rotated boxes always use, need all the registers there are.
template <class Metric>
constexpr int kResidentBlocks =
    Metric::kCoordinates == 4 && sizeof(typename Metric::Real) == 4 ? 2 : 1;

// For a kernel template with a parameter Metric.
#define WARPBOX_METRIC_KERNEL \
  __global__ void __launch_bounds__(kBlockThreads, kResidentBlocks<Metric>)

template <class Metric>
struct SharedBoxes {
  using Real = typename Metric::Real;

  // Padded, so that a box is read in 16-byte pieces.
  struct alignas(16) Slot {
    BoxOf<Metric, Real> box;
  };
  Slot slots[kBlockThreads];

  // Each of the first `count` threads prepares one box. A barrier must follow.
  __device__ __forceinline__ void prepare(const Metric& metric, const View<3>& boxes, int64_t batch,
                                          int64_t first, int count) {
    const int thread = thread_in_block();
    if (thread >= count) return;
    slots[thread].box =
        metric.prepare(load_record<Metric::kCoordinates, Real>(boxes, batch, first + thread));
  }

  __device__ __forceinline__ BoxOf<Metric, Real> operator[](int index) const {
    return slots[index].box;
  }
};

}  // namespace warpbox
