// Areas of boxes, and their gradients, in CUDA. Each thread takes one box, so adjacent threads read
// and write adjacent addresses (coalescing).
#include <cstdint>

#include "boxes/area.h"
#include "core/cuda/launch.h"
#include "core/cuda/memory.h"
#include "core/tiles.h"

namespace warpbox {
namespace {

template <class Real, int kCoordinates>
WARPBOX_KERNEL area_kernel(const BoxArea job) {
  const int64_t box = thread_in_grid();
  if (box >= job.boxes.size[0]) return;  // The last block has threads to spare.
  const Area area(job.format, load_record<kCoordinates, Real>(job.boxes, box));
  *job.areas.at<Real>(box) = area.value();
}

template <class Real, int kCoordinates>
WARPBOX_KERNEL area_backward_kernel(const BoxAreaBackward job) {
  const int64_t box = thread_in_grid();
  if (box >= job.boxes.size[0]) return;
  const Area area(job.format, load_record<kCoordinates, Real>(job.boxes, box));
  store_pack(job.grad_boxes.at<Real>(box), area.backward(load<Real>(job.grad_areas, box)));
}

}  // namespace

void run(Cuda cuda, const BoxArea& job) {
  const int64_t blocks = ceil_div(job.boxes.size[0], kBlockThreads);
  visit_area_types(job.areas.dtype, job.format, [&]<class Real, int kCoordinates> {
    launch(area_kernel<Real, kCoordinates>, blocks, kBlockThreads, /*shared_bytes=*/0, cuda.stream,
           job);
  });
}

void run(Cuda cuda, const BoxAreaBackward& job) {
  const int64_t blocks = ceil_div(job.boxes.size[0], kBlockThreads);
  visit_area_types(job.grad_boxes.dtype, job.format, [&]<class Real, int kCoordinates> {
    launch(area_backward_kernel<Real, kCoordinates>, blocks, kBlockThreads, /*shared_bytes=*/0,
           cuda.stream, job);
  });
}

}  // namespace warpbox
