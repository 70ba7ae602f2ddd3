// The work that the assignment operators hand to their kernels. No size in a job is 0, apart from
// the number of classes, and each fits in 32 bits.
//
// Inputs have any dtype and strides, and results are dense. A CPU kernel gets labels and counts
// that have been checked. A CUDA kernel checks them itself.
#pragma once

#include <cstdint>

#include "boxes/batch.h"
#include "boxes/jobs.h"
#include "core/indices.h"
#include "core/job.h"
#include "core/view.h"

namespace warpbox {

struct LinearAssignment {
  Batch<3> cost;           // [P, Q, T], for P problems
  Batch<2> counts;         // [P, 1], or absent
  MutableView<2> queries;  // [P, T], int64
};
WARPBOX_DECLARE_KERNELS(LinearAssignment);

// A detector's output for B images, and their targets.
struct Detections {
  IouOptions options;      // `result` is `precision`
  Batch<3> scores;         // [B, N, C]: probabilities or logits
  Batch<3> boxes;          // [B, N, coordinates]
  Batch<2> target_labels;  // [B, T], negative for padding
  Batch<3> target_boxes;   // [B, T, coordinates]

  WARPBOX_INLINE int64_t images() const { return scores.count(); }
  WARPBOX_INLINE int predictions() const { return static_cast<int>(scores.items.size[1]); }
  WARPBOX_INLINE int64_t classes() const { return scores.items.size[2]; }
  WARPBOX_INLINE int targets() const { return static_cast<int>(target_labels.items.size[1]); }
  WARPBOX_INLINE int coordinates() const { return static_cast<int>(boxes.items.size[2]); }
  WARPBOX_INLINE Indices labels(int64_t image) const { return indices_of(target_labels[image]); }
};

enum class ClassCost : uint8_t { kFocal, kSoftmax };

struct MatchQueries {
  Detections detections;
  double class_weight, l1_weight, iou_weight;
  ClassCost class_cost;
  MutableView<2> queries;  // [B, T], int64
};
WARPBOX_DECLARE_KERNELS(MatchQueries);

struct AssignTaskAligned {
  // A target's best anchors fit in a CUDA block's shared memory, with a thread for each.
  static constexpr int kMostPicks = 256;

  Detections detections;
  Batch<3> points;  // [B, A, 2]
  int k;
  int final_k;  // or 0 for no such limit
  double alpha, beta, least_side;
  MutableView<2> matches;  // [B, A], int64
  MutableView<2> quality;  // [B, A], of the dtype `options.precision`

  // 1 if the images share their points. Image i has set i % point_sets().
  WARPBOX_INLINE int64_t point_sets() const {
    return points.dims == 1 && points.stride[0] == 0 ? 1 : points.count();
  }
};
WARPBOX_DECLARE_KERNELS(AssignTaskAligned);

}  // namespace warpbox
