#pragma once

#include "points/knn/tree.h"

namespace warpbox {

// Builds a tree whose leaves have a place for each lane of a warp.
template <class Real>
Tree<Real> build_tree(Cuda cuda, const Clouds& clouds);

}  // namespace warpbox
