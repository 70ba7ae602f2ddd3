// Areas of boxes, and their gradients, on the CPU. Threads take ranges of boxes, and each SIMD lane
// takes one box at a time. The build compiles this file once for each vector width.
#include <cstdint>

#include "boxes/area.h"
#include "core/cpu/read.h"

namespace warpbox {
namespace {

// With fewer, waking another thread would cost more than it saves.
constexpr int64_t kBoxesPerThread = 16384;

// `load_records` gives a vector for each coordinate, whatever the view's dtype and strides. A store
// is told how many boxes remain, and leaves the memory beyond them alone.
template <class Real, int kCoordinates>
void forward(const BoxArea& job, int64_t begin, int64_t end) {
  for (int64_t box = begin; box < end; box += kLanes<Real>) {
    const Area area(job.format, load_records<kCoordinates, Real>(job.boxes, box));
    store(job.areas.at<Real>(box), area.value(), end - box);
  }
}

template <class Real, int kCoordinates>
void backward(const BoxAreaBackward& job, int64_t begin, int64_t end) {
  for (int64_t box = begin; box < end; box += kLanes<Real>) {
    const Area area(job.format, load_records<kCoordinates, Real>(job.boxes, box));
    const auto grad = area.backward(load<Real>(job.grad_areas, box));
    store_records(job.grad_boxes.at<Real>(box), grad, end - box);
  }
}

}  // namespace

void run(Cpu cpu, const BoxArea& job) {
  cpu.parallel_for(job.boxes.size[0], kBoxesPerThread, [&](int64_t begin, int64_t end) {
    visit_area_types(job.areas.dtype, job.format, [&]<class Real, int kCoordinates> {
      forward<Real, kCoordinates>(job, begin, end);
    });
  });
}

void run(Cpu cpu, const BoxAreaBackward& job) {
  cpu.parallel_for(job.boxes.size[0], kBoxesPerThread, [&](int64_t begin, int64_t end) {
    visit_area_types(job.grad_boxes.dtype, job.format, [&]<class Real, int kCoordinates> {
      backward<Real, kCoordinates>(job, begin, end);
    });
  });
}

}  // namespace warpbox
