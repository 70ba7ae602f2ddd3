// The best few of many candidates, which the threads of a block find together. Those that beat the
// worst one kept so far join a pool in shared memory. Then each counts how many beat it, and moves
// to that place (rank sort). The order in which they joined does not matter.
#pragma once

#include "assignment/task_aligned.h"
#include "core/cuda/launch.h"

namespace warpbox {

// To be declared __shared__. The whole block calls `clear` and `offer`.
template <class Real>
class BestCandidates {
 public:
  // Only a candidate that beats `bar` will be kept.
  __device__ void clear(const Candidate<Real>& bar) {
    if (thread_in_block() == 0) {
      bar_ = bar;
      pooled_ = 0;
    }
    __syncthreads();
  }

  // A thread with nothing to offer passes Candidate::worst().
  __device__ void offer(const Candidate<Real>& candidate, int capacity) {
    if (candidate.beats(bar_)) pool_[atomicAdd(&pooled_, 1)] = candidate;
    __syncthreads();
    const int pooled = pooled_;
    WARPBOX_DO_NOT_UNROLL
    for (int index = thread_in_block(); index < pooled; index += kBlockThreads) {
      const Candidate<Real> own = pool_[index];
      int rank = 0;
      WARPBOX_DO_NOT_UNROLL
      for (int other = 0; other < pooled; ++other) rank += pool_[other].beats(own) ? 1 : 0;
      if (rank < capacity) sorted_[rank] = own;
    }
    __syncthreads();
    const int kept = min(pooled, capacity);
    if (thread_in_block() < kept) pool_[thread_in_block()] = sorted_[thread_in_block()];
    if (thread_in_block() == 0) {
      pooled_ = kept;
      if (kept == capacity) bar_ = sorted_[kept - 1];
    }
    __syncthreads();
  }

  __device__ int size() const { return pooled_; }
  __device__ const Candidate<Real>& operator[](int place) const { return pool_[place]; }
  // It beats exactly the candidates that are not kept.
  __device__ const Candidate<Real>& bar() const { return bar_; }

 private:
  static_assert(AssignTaskAligned::kMostPicks <= kBlockThreads);
  Candidate<Real> pool_[AssignTaskAligned::kMostPicks + kBlockThreads];
  Candidate<Real> sorted_[AssignTaskAligned::kMostPicks];
  Candidate<Real> bar_;
  int pooled_;
};

}  // namespace warpbox
