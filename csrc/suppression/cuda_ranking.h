#pragma once

#include <cstdint>

#include "suppression/jobs.h"

namespace warpbox {

// Each image's candidates, from the best to the worst, in the workspace's memory.
struct RankedCandidates {
  View<2> numbers;    // [B, the most candidates], int32
  const int* counts;  // [B]
};

RankedCandidates rank_candidates(Cuda cuda, const Suppression& job);

}  // namespace warpbox
