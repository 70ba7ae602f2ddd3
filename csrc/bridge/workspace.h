#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/Device.h>
#include <c10/util/SmallVector.h>

#include "core/job.h"

namespace warpbox {

// The one that gives `device`'s tensors their memory.
c10::Allocator* allocator_of(c10::Device device);

// On CUDA, PyTorch's allocator reuses the memory only for later work on the same stream, so the
// job need not have finished when this goes away.
class TorchWorkspace final : public Workspace {
 public:
  explicit TorchWorkspace(c10::Device device) : device_(device) {}

  void* allocate_bytes(size_t bytes) override;
  void copy(const View<3>& from, const MutableView<3>& to) override;
  void multiply(const View<2>& a, const View<2>& b, const MutableView<2>& product) override;
  void multiply_in_full_precision(const View<2>& a, const View<2>& b,
                                  const MutableView<2>& product) override;
  void multiply_add(const View<2>& a, const View<2>& b, const MutableView<2>& sum) override;
  void sort(const View<1>& keys, void* sorted, int64_t* order) override;
  void parallel_for(int64_t count, int64_t grain, RangeFunction function,
                    const void* context) const override;
  int threads() const override;

 private:
  c10::Device device_;
  c10::SmallVector<c10::DataPtr, 4> blocks_;
};

}  // namespace warpbox
