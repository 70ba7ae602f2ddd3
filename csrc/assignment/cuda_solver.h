#pragma once

#include "assignment/jobs.h"

namespace warpbox {

// Problems whose costs are ready.
struct CostMatrices {
  View<3> costs;  // [P, T, Q], dense, float or double; those of padding are never read
  // Which targets are real. Either or both may be absent.
  Batch<2> counts;         // [P, 1]
  Batch<2> labels;         // [P, T]
  MutableView<2> queries;  // [P, T], int64
};

// One kernel.
void solve(Cuda cuda, const CostMatrices& problems);

}  // namespace warpbox
