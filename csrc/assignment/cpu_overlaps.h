#pragma once

#include "boxes/jobs.h"
#include "core/cpu/instructions.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

// The dense matrix of box_iou, from that operator's own kernel. Inside a parallel region the kernel
// stays on its thread, and it never allocates.
template <class Real>
void fill_overlaps(Cpu cpu, const IouOptions& options, const View<2>& targets,
                   const View<2>& predictions, Real* overlaps) {
  run(cpu,
      PairwiseIou{options,
                  {targets.batched()},
                  {predictions.batched()},
                  dense_view(overlaps, kRealDType<Real>, 1, targets.size[0], predictions.size[0])});
}

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
