// What the CUDA kernels of all metrics share.
#pragma once

#include <cstdint>

#include "boxes/metric.h"
#include "core/cuda/launch.h"
#include "core/cuda/memory.h"

namespace warpbox {

// Whether a metric needs few registers, as it never computes in double.
template <class Metric>
constexpr bool kIsLight = false;
template <IouKind kKind, class Intervals>
constexpr bool kIsLight<AxisAlignedIou<kKind, Intervals, float>> = true;

// Fewer blocks on a multiprocessor leave each thread more registers.
template <class Metric>
constexpr int kResidentBlocks = kIsLight<Metric> ? 2 : 1;

// For a kernel template with a parameter Metric.
#define WARPBOX_METRIC_KERNEL \
  __global__ void __launch_bounds__(kBlockThreads, kResidentBlocks<Metric>)

// Out of line, since its code for every dtype would be most of each metric's kernels.
template <int kCoordinates, class Real>
static __device__ __attribute__((noinline)) Array<Real, kCoordinates> load_any_box(const void* data,
                                                                                   DType dtype,
                                                                                   int64_t offset,
                                                                                   int64_t stride) {
  return load_record<kCoordinates, Real>(View<2>{data, dtype, {}, {1, stride}}, offset);
}

template <class Metric, int kRank, class... Index>
__device__ __forceinline__ auto load_box(const Batch<kRank>& boxes, int64_t item, Index... index) {
  using Real = typename Metric::Real;
  constexpr int kCoordinates = Metric::kCoordinates;
  const View<kRank>& view = boxes.items;
  const int64_t offset = (boxes.offset(item) + ... + (index * view.stride[1]));
  const int64_t stride = view.stride[kRank - 1];
  if (view.dtype == kRealDType<Real> && stride == 1) {
    const Real* from = view.template at<Real>() + offset;
    if (Pack<Real, kCoordinates>::fits(from)) return load_pack<kCoordinates>(from);
  }
  return load_any_box<kCoordinates, Real>(view.data, view.dtype, offset, stride);
}

// Whether a result, or its gradient, is float although it is computed in a wider Real.
template <class Real>
__device__ __forceinline__ bool is_narrowed(DType result) {
  return sizeof(Real) > sizeof(float) && result == DType::kFloat;
}

template <class Real, int kRank>
__device__ __forceinline__ Real load_result(const View<kRank>& view, int64_t offset) {
  if (is_narrowed<Real>(view.dtype)) return view.template at<float>()[offset];
  return view.template at<Real>()[offset];
}

template <class Real, int kWidth, int kRank>
__device__ __forceinline__ void store_results(const MutableView<kRank>& view, int64_t offset,
                                              const Array<Real, kWidth>& values) {
  if (is_narrowed<Real>(view.dtype)) {
    return store_narrowed(view.template at<float>() + offset, values);
  }
  store_pack(view.template at<Real>() + offset, values);
}

// A tile of prepared boxes in shared memory, where every thread of a block can read them.
template <class Metric>
struct SharedBoxes {
  using Real = typename Metric::Real;

  // Padded, so that a box is read in 16-byte pieces.
  struct alignas(16) Slot {
    BoxOf<Metric, Real> box;
  };
  Slot slots[kBlockThreads];

  // Each of the first `count` threads prepares one box. A barrier must follow.
  __device__ __forceinline__ void prepare(const Metric& metric, const Batch<3>& boxes,
                                          int64_t batch, int64_t first, int count) {
    const int thread = thread_in_block();
    if (thread >= count) return;
    slots[thread].box = metric.prepare(load_box<Metric>(boxes, batch, first + thread));
  }

  __device__ __forceinline__ BoxOf<Metric, Real> operator[](int index) const {
    return slots[index].box;
  }
};

}  // namespace warpbox
