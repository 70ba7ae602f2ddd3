// The work that the box operators hand to their kernels. No job is empty.
//
// Boxes and weights have any dtype and strides. The pairs' values or terms, and every incoming
// gradient, have the dtype `IouOptions::result`. Sums, best IoUs and outgoing gradients have the
// dtype `IouOptions::precision`. What a kernel writes is dense and aligned to 16 bytes.
//
// A broadcast operand has n items, which is fewer than its job has. Item i of the job then adds to
// item i % n of the operand's gradient, and the job computes no other gradient.
#pragma once

#include <cstdint>

#include "boxes/batch.h"
#include "boxes/format.h"
#include "core/job.h"
#include "core/portability.h"
#include "core/view.h"

namespace warpbox {

enum class IouKind : uint8_t { kIou, kIof, kGiou, kDiou, kCiou, kProbiou };

struct IouOptions {
  BoxFormat format = BoxFormat::kXyxy;
  IouKind kind = IouKind::kIou;
  DType precision = DType::kFloat;
  DType result = DType::kFloat;  // never wider than `precision`
  bool detach_alpha = false;
  // The job's two sets of boxes are in the opposite order to the caller's.
  bool exchanged = false;
  double eps = 0;
};

struct PairwiseIou {
  IouOptions options;
  Batch<3> boxes1;        // [B, N, coordinates]
  Batch<3> boxes2;        // [B, M, coordinates]
  MutableView<3> values;  // [B, N, M]
};
WARPBOX_DECLARE_KERNELS(PairwiseIou);

struct PairwiseIouBackward {
  IouOptions options;
  Batch<3> boxes1;             // [B, N, coordinates]
  Batch<3> boxes2;             // [B, M, coordinates]
  Batch<3> grad_values;        // [B, N, M]
  MutableView<3> grad_boxes1;  // [n, N, coordinates], or absent
  MutableView<3> grad_boxes2;  // [n, M, coordinates], or absent

  // The same job with rows and columns exchanged, so that a kernel need handle only one way round.
  WARPBOX_INLINE PairwiseIouBackward transposed() const {
    IouOptions other = options;
    other.exchanged = !options.exchanged;
    return {other, boxes2, boxes1, grad_values.transposed(), grad_boxes2, grad_boxes1};
  }
};
WARPBOX_DECLARE_KERNELS(PairwiseIouBackward);

// Each pair's term is its value, or for a loss `scale * weight * (1 - value + penalty)`. Only an
// inverted first box has a penalty: see aligned.h.
struct AlignedPairs {
  IouOptions options;
  Batch<2> boxes1;  // [P, coordinates]
  Batch<2> boxes2;  // [P, coordinates]
  bool loss = false;
  Batch<1> weight = {};  // [P], or absent
  bool weight_is_mask = false;
  double scale = 1;

  WARPBOX_INLINE int64_t count() const { return boxes1.count(); }
};

struct AlignedIou {
  AlignedPairs pairs;
  bool sum;
  MutableView<1> terms;  // [P], or [1] for their sum
};
WARPBOX_DECLARE_KERNELS(AlignedIou);

struct AlignedIouBackward {
  AlignedPairs pairs;
  Batch<1> grad_terms;              // [P]
  MutableView<2> grad_boxes1;       // [n, coordinates], or absent
  MutableView<2> grad_boxes2;       // [n, coordinates], or absent
  MutableView<2> grad_weight = {};  // [n, 1], or absent

  WARPBOX_INLINE MutableView<2> first_gradient() const {
    return grad_boxes1 ? grad_boxes1 : (grad_boxes2 ? grad_boxes2 : grad_weight);
  }
  // Whether the gradient is that of a broadcast operand.
  WARPBOX_INLINE bool sums() const { return first_gradient().size[0] < pairs.count(); }
};
WARPBOX_DECLARE_KERNELS(AlignedIouBackward);

struct MatchBoxes {
  IouOptions options;
  Batch<3> targets;  // [B, T, coordinates]
  Batch<3> anchors;  // [B, A, coordinates]
  double high, low;  // numbers of the dtype `options.result`
  bool allow_low_quality;
  MutableView<2> matches;  // [B, A], int64
  MutableView<2> iou;      // [B, A]
};
WARPBOX_DECLARE_KERNELS(MatchBoxes);

}  // namespace warpbox
