// cvtColor in CUDA: a pixel to a thread.
#include <cstdint>

#include "core/convert.h"
#include "core/cuda/launch.h"
#include "core/tiles.h"
#include "images/color.h"

namespace warpbox {
namespace {

template <class Stored>
WARPBOX_KERNEL color_kernel(const ConvertColor job) {
  const int64_t row = thread_in_grid() / job.to.size[1];
  const int64_t x = thread_in_grid() - row * job.to.size[1];
  if (row >= job.to.size[0]) return;
  const Stored* from = job.from.at<Stored>(row, x);
  Stored* to = job.to.at<Stored>(row, x);
  if (job.to.size[2] == 1) {
    const int blue = job.swap_red_and_blue ? 2 : 0;
    *to = narrow<Stored>(luma<Stored, float>(from[blue], from[1], from[2 - blue]));
    return;
  }
  WARPBOX_UNROLL
  for (int channel = 0; channel <= ConvertColor::kAlpha; ++channel) {
    const int source = job.source_of(channel);
    if (channel < job.to.size[2]) to[channel] = source < 0 ? kOpaque<Stored> : from[source];
  }
}

}  // namespace

void run(Cuda cuda, const ConvertColor& job) {
  visit_color_type(job, [&]<class Stored>(Stored) {
    launch(color_kernel<Stored>, ceil_div(job.to.size[0] * job.to.size[1], kBlockThreads),
           kBlockThreads, 0, cuda.stream, job);
  });
}

}  // namespace warpbox
