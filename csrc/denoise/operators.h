// The parts of the denoising operators that mats call too, since they write into memory of their
// own. Images are uint8 [N, H, W, C] with any strides, and `from` and `to` do not overlap.
#pragma once

#include <cstdint>

#include "bridge/checks.h"
#include "denoise/jobs.h"

namespace warpbox {

struct MeansOptions {
  double h;
  int64_t search_window;
  int64_t block_size;
  Border border = Border::kReflect101;
  bool weigh_distance = false;
};

// Checks the options, of which h is called `h_name`. The job that it gives lacks only its images.
NonLocalMeans plan_means(const Checks& checks, const char* h_name, const MeansOptions& options,
                         int64_t channels);

void non_local_means_into(const Tensor& from, const Tensor& to, NonLocalMeans plan);

// Denoises lightness and colour apart, in Lab. The plans are for one channel and for two.
void non_local_means_color_into(const Tensor& from, const Tensor& to, bool bgr,
                                const NonLocalMeans& lightness, const NonLocalMeans& colour);

}  // namespace warpbox
