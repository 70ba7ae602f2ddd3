// Cutting targets into chunks, which CUDA kernels take one after another. That bounds the scratch
// memory, however large the clouds are.
#pragma once

#include "core/math.h"
#include "core/tiles.h"
#include "points/flex/jobs.h"

namespace warpbox {

// Some whole clouds, or some targets of one cloud. It has a row for each target.
struct Chunk {
  int64_t first_batch, batches;
  int64_t first_target, targets;

  WARPBOX_INLINE int64_t rows() const { return batches * targets; }

  // This chunk of a [B, targets, C] array.
  template <class Data>
  View<3, Data> of(const View<3, Data>& view) const {
    return view.sliced(0, first_batch, batches).sliced(1, first_target, targets);
  }
};

// Chooses chunks whose scratch memory, at `row_bytes` for each target, stays in the L2 cache until
// it is read.
class Chunking {
 public:
  Chunking(Cuda cuda, const Graph& graph, int64_t row_bytes)
      : batches_(graph.batches()), targets_(graph.targets()) {
    constexpr int64_t kBytesPerMultiprocessor = int64_t{192} << 10;
    const int64_t rows =
        max<int64_t>(cuda.multiprocessors * kBytesPerMultiprocessor / row_bytes, 1);
    target_step_ = ceil_div(targets_, ceil_div(targets_, rows));
    batch_step_ = min(max<int64_t>(rows / targets_, 1), batches_);
  }

  int64_t most_rows() const { return batch_step_ * target_step_; }

  template <class Body>
  void for_each(const Body& body) const {
    for (int64_t batch = 0; batch < batches_; batch += batch_step_) {
      for (int64_t target = 0; target < targets_; target += target_step_) {
        body(Chunk{batch, min(batch_step_, batches_ - batch), target,
                   min(target_step_, targets_ - target)});
      }
    }
  }

 private:
  int64_t batches_, targets_;
  int64_t batch_step_, target_step_;
};

}  // namespace warpbox
