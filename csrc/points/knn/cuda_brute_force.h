#pragma once

#include "points/knn/jobs.h"

namespace warpbox {

// Compares each query with every point of its cloud, in one kernel.
void search_by_brute_force(Cuda cuda, const Knn& job);

}  // namespace warpbox
