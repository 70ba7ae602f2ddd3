// scale and its gradient in CUDA, element by element. A thread takes as many adjacent elements as
// fill 16 bytes of the wider of the two dtypes, so that its load and its store are one instruction
// each.
#include <cstdint>

#include "core/cuda/launch.h"
#include "core/cuda/memory.h"
#include "core/tiles.h"
#include "images/formulas.h"
#include "images/jobs.h"

namespace warpbox {
namespace {

// These two take `count` elements, in one access if that is a whole, aligned pack.
template <class Real, int kWidth, class Stored>
__device__ __forceinline__ Array<Real, kWidth> load_some(const Stored* from, int count) {
  Array<Stored, kWidth> stored{};
  if (count == kWidth && Pack<Stored, kWidth>::fits(from)) {
    stored = load_pack<kWidth>(from);
  } else {
    WARPBOX_UNROLL
    for (int e = 0; e < kWidth; ++e) {
      if (e < count) stored[e] = from[e];
    }
  }
  Array<Real, kWidth> values;
  WARPBOX_UNROLL
  for (int e = 0; e < kWidth; ++e) values[e] = widen<Real>(stored[e]);
  return values;
}

template <class Stored, class Real, int kWidth>
__device__ __forceinline__ void store_some(Stored* to, const Array<Real, kWidth>& values,
                                           int count) {
  if (count == kWidth && Pack<Stored, kWidth>::fits(to)) return store_narrowed(to, values);
  WARPBOX_UNROLL
  for (int e = 0; e < kWidth; ++e) {
    if (e < count) to[e] = narrow<Stored>(values[e]);
  }
}

template <class Real, int kWidth>
WARPBOX_KERNEL scale_kernel(const Scale job, const Scaling<Real> scaling, int64_t packs_per_row) {
  int64_t first = thread_in_grid() * kWidth;
  int64_t plane = 0;
  int64_t row = 0;
  if (job.from.size[0] * job.from.size[1] > 1) {
    const int64_t line = thread_in_grid() / packs_per_row;
    first -= line * packs_per_row * kWidth;
    plane = line / job.from.size[1];
    row = line - plane * job.from.size[1];
  }
  if (plane >= job.from.size[0] || first >= job.from.size[2]) return;
  const int count = tile_extent(job.from.size[2], first, kWidth);

  Array<Real, kWidth> values{};
  visit_dtype(job.from.dtype, [&]<class From>(From) {
    if constexpr (sizeof(From) * kWidth <= 16) {
      values = load_some<Real, kWidth>(job.from.at<From>(plane, row) + first, count);
    }
  });
  WARPBOX_UNROLL
  for (int e = 0; e < kWidth; ++e) values[e] = scaling(values[e]);
  visit_dtype(job.to.dtype, [&]<class To>(To) {
    if constexpr (sizeof(To) * kWidth <= 16)
      store_some(job.to.at<To>(plane, row) + first, values, count);
  });
}

template <class Stored, int kWidth = 16 / sizeof(Stored), class Real = RealOf<Stored>>
WARPBOX_KERNEL scale_backward_kernel(const ScaleBackward job, const Scaling<Real> scaling) {
  const int64_t first = thread_in_grid() * kWidth;
  if (first >= job.x.size[0]) return;
  const int count = tile_extent(job.x.size[0], first, kWidth);
  const auto x = load_some<Real, kWidth>(job.x.at<Stored>() + first, count);
  auto grad = load_some<Real, kWidth>(job.grad_result.at<Stored>() + first, count);
  WARPBOX_UNROLL
  for (int e = 0; e < kWidth; ++e) grad[e] = scaling.backward(x[e], grad[e]);
  store_some(job.grad_x.at<Stored>() + first, grad, count);
}

template <class Real, int kWidth>
void launch_scale(Cuda cuda, const Scale& job) {
  const int64_t packs = ceil_div(job.from.size[2], kWidth);
  launch(scale_kernel<Real, kWidth>,
         ceil_div(job.from.size[0] * job.from.size[1] * packs, kBlockThreads), kBlockThreads, 0,
         cuda.stream, job, Scaling<Real>(job.options), packs);
}

}  // namespace

void run(Cuda cuda, const Scale& job) {
  const int widest = max(element_size(job.from.dtype), element_size(job.to.dtype));
  if (scale_precision(job) == DType::kDouble) {
    return widest == 8 ? launch_scale<double, 2>(cuda, job) : launch_scale<double, 4>(cuda, job);
  }
  if (widest == 1) return launch_scale<float, 16>(cuda, job);
  if (widest == 2) return launch_scale<float, 8>(cuda, job);
  launch_scale<float, 4>(cuda, job);
}

void run(Cuda cuda, const ScaleBackward& job) {
  visit_floating(job.x.dtype, [&]<class Stored>(Stored) {
    launch(scale_backward_kernel<Stored>,
           ceil_div(job.x.size[0], kBlockThreads * 16 / sizeof(Stored)), kBlockThreads, 0,
           cuda.stream, job, Scaling<RealOf<Stored>>(job.options));
  });
}

}  // namespace warpbox
