// Where the threads of a CUDA search keep their NeighborHeaps.
#pragma once

#include <cstdint>

#include "core/cuda/launch.h"
#include "core/tiles.h"
#include "points/knn/query.h"

namespace warpbox {

// A block's heaps are interleaved. They lie in shared memory, after `reserved_bytes` that the
// kernel uses itself. If they are too large they lie in global memory, and then a bounded number of
// blocks take the queries in turns.
template <class Real, int kThreads>
class BlockHeaps {
 public:
  BlockHeaps(Cuda cuda, const Knn& job, int reserved_bytes)
      : size_(slots_needed(job)),
        reserved_bytes_(reserved_bytes),
        blocks_(ceil_div(job.neighbors.size[0] * job.neighbors.size[1], kThreads)) {
    constexpr int64_t kMostSharedBytes = int64_t{48} << 10;
    if (shared_bytes() <= kMostSharedBytes) return;
    blocks_ = min(blocks_, int64_t{1024} / kThreads * cuda.multiprocessors);
    global_ = cuda.workspace->allocate<Item>(blocks_ * kThreads * size_);
  }

  int64_t blocks() const { return blocks_; }
  int64_t shared_bytes() const {
    return reserved_bytes_ + (global_ != nullptr ? 0 : int64_t{sizeof(Item)} * kThreads * size_);
  }

  // An empty heap for the calling thread.
  __device__ __forceinline__ NeighborHeap<Real> start(const Knn& job) const {
    Item* slots = global_ != nullptr
                      ? global_ + int64_t{blockIdx.x} * kThreads * size_
                      : reinterpret_cast<Item*>(dynamic_shared<char>() + reserved_bytes_);
    return {slots + thread_in_block(), kThreads, size_, limit_of<Real>(job)};
  }

 private:
  using Item = Neighbor<Real, int32_t>;

  int32_t size_;
  int reserved_bytes_;
  int64_t blocks_;
  Item* global_ = nullptr;
};

}  // namespace warpbox
