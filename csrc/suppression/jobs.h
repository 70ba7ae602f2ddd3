// The one job behind suppress, select_detections, nms and batched_nms: greedy non-maximum
// suppression (NMS) of each image of a batch.
//
// A kernel collects an image's candidates, ranks them, and goes through them from the best on. It
// compares each with the boxes kept so far only, and finds those through a grid (grid.h).
#pragma once

#include <cstdint>

#include "boxes/batch.h"
#include "boxes/jobs.h"
#include "core/job.h"
#include "core/view.h"

namespace warpbox {

constexpr int64_t kMostScores = int64_t{1} << 30;

// B images have A boxes each, and each box a score for each of C classes. None of B, A, C and K is
// 0, and A · C is below kMostScores. A candidate is named by the number `box * C + class`.
struct Suppression {
  IouOptions options;
  Batch<3> boxes;   // [B, A, coordinates]
  Batch<3> scores;  // [B, A, C], floating-point
  Batch<2> labels;  // [B, A], or absent: then a candidate's label is its class
  // Each is a number of the dtype that it is compared with.
  double iou_threshold;
  double score_threshold;
  bool has_score_threshold;
  bool multi_label = false;     // Every class of a box may be a candidate, and not only its best.
  bool class_agnostic = false;  // Labels are not compared.

  MutableView<2> kept_boxes;         // [B, K], int64
  MutableView<2> kept_classes = {};  // [B, K], int64, or absent
  MutableView<2> kept_scores = {};   // [B, K], present with the classes, in the scores' dtype
  MutableView<1> kept_counts = {};   // [B], int64, or absent. It takes the place of padding.

  WARPBOX_INLINE int classes() const { return static_cast<int>(scores.items.size[2]); }
  WARPBOX_INLINE int64_t max_kept() const { return kept_boxes.size[1]; }
  // For one image.
  WARPBOX_INLINE int most_candidates() const {
    return static_cast<int>(scores.items.size[1]) * (multi_label ? classes() : 1);
  }
  WARPBOX_INLINE int most_kept() const {
    return max_kept() < most_candidates() ? static_cast<int>(max_kept()) : most_candidates();
  }
};
WARPBOX_DECLARE_KERNELS(Suppression);

}  // namespace warpbox
