#pragma once

#include "boxes/jobs.h"

namespace warpbox {

// Computes both gradients in one pass over the matrix, and says whether it did. It does only if
// both are wanted, the matrix is large, its gradient has dense rows or columns, and the boxes are
// upright and compared in float.
bool try_both_gradients(Cuda cuda, const PairwiseIouBackward& job);

}  // namespace warpbox
