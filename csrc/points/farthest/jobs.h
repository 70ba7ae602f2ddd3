// The work that farthest_points hands to its kernels. No job is empty.
#pragma once

#include <cstdint>

#include "points/knn/tree.h"

namespace warpbox {

// One cloud's part of a job.
struct CloudTask {
  IndexSpan points;
  IndexSpan picks;  // its part of the result

  WARPBOX_INLINE int32_t size() const { return points.end - points.begin; }
  WARPBOX_INLINE int32_t quota() const { return picks.end - picks.begin; }
};

// In each cloud, picks again and again the point that is farthest from all those picked before.
struct FarthestPoints {
  Clouds points;
  int64_t clouds;
  const CloudTask* packed;  // [clouds], or null if each batch item is one cloud
  CloudTask largest;        // which also has the most picks
  View<1> starts;  // [clouds], int32 or int64, or absent. CUDA asserts that they are in range.
  MutableView<2> picks;  // [B, picks], dense, int64

  WARPBOX_INLINE CloudTask task(int64_t cloud) const {
    if (packed != nullptr) return packed[cloud];
    const auto quota = static_cast<int32_t>(picks.size[1]);
    const auto first = static_cast<int32_t>(cloud * quota);
    return {cloud_span(points, cloud), {first, first + quota}};
  }
};
WARPBOX_DECLARE_KERNELS(FarthestPoints);

}  // namespace warpbox
