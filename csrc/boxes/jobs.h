// The work that the box operators hand to their kernels. No job is empty.
//
// Boxes and weights have any dtype and strides. Results and their gradients have the dtype
// `IouOptions::precision`; what a kernel writes is dense and aligned to 16 bytes.
#pragma once

#include <cstdint>

#include "core/job.h"
#include "core/portability.h"
#include "core/view.h"

namespace warpbox {

enum class BoxFormat : uint8_t { kXyxy, kXywh, kCxcywh, kXywhr, kCxcywhr };
enum class IouKind : uint8_t { kIou, kIof, kGiou, kDiou, kCiou };

WARPBOX_INLINE bool is_rotated(BoxFormat format) { return format >= BoxFormat::kXywhr; }

struct IouOptions {
  BoxFormat format = BoxFormat::kXyxy;
  IouKind kind = IouKind::kIou;
  DType precision = DType::kFloat;
  bool detach_alpha = false;
  // The job's two sets of boxes are in the opposite order to the caller's.
  bool exchanged = false;
  double eps = 0;
};

struct PairwiseIou {
  IouOptions options;
  View<3> boxes1;  // [B, N, 4 or 5]
  View<3> boxes2;  // [B, M, 4 or 5]
  View<3> values;  // [B, N, M]
};
WARPBOX_DECLARE_KERNELS(PairwiseIou);

struct PairwiseIouBackward {
  IouOptions options;
  View<3> boxes1;       // [B, N, 4 or 5]
  View<3> boxes2;       // [B, M, 4 or 5]
  View<3> grad_values;  // [B, N, M]
  View<3> grad_boxes1;  // [B, N, 4 or 5], or absent
  View<3> grad_boxes2;  // [B, M, 4 or 5], or absent

  // The same job with rows and columns exchanged, so that a kernel need handle only one way round.
  WARPBOX_INLINE PairwiseIouBackward transposed() const {
    IouOptions other = options;
    other.exchanged = !options.exchanged;
    return {other, boxes2, boxes1, grad_values.transposed(), grad_boxes2, grad_boxes1};
  }
};
WARPBOX_DECLARE_KERNELS(PairwiseIouBackward);

// Each pair's term is its value, or for a loss `scale * weight * (1 - value)`.
struct AlignedPairs {
  IouOptions options;
  View<2> boxes1;  // [P, 4 or 5]
  View<2> boxes2;  // [P, 4 or 5]
  bool loss = false;
  View<1> weight = {};  // [P], or absent
  double scale = 1;
};

struct AlignedIou {
  AlignedPairs pairs;
  bool sum;
  View<1> terms;  // [P], or [1] for their sum
};
WARPBOX_DECLARE_KERNELS(AlignedIou);

struct AlignedIouBackward {
  AlignedPairs pairs;
  View<1> grad_terms;        // [P]
  View<2> grad_boxes1;       // [P, 4 or 5], or absent
  View<2> grad_boxes2;       // [P, 4 or 5], or absent
  View<1> grad_weight = {};  // [P], or absent
};
WARPBOX_DECLARE_KERNELS(AlignedIouBackward);

struct MatchBoxes {
  IouOptions options;
  View<3> targets;  // [B, T, 4 or 5]
  View<3> anchors;  // [B, A, 4 or 5]
  double high, low;
  bool allow_low_quality;
  View<2> matches;  // [B, A], int64
  View<2> iou;      // [B, A]
};
WARPBOX_DECLARE_KERNELS(MatchBoxes);

}  // namespace warpbox
