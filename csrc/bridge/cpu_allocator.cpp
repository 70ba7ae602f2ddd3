#include "bridge/cpu_allocator.h"

#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "core/math.h"
#include "core/tiles.h"

namespace warpbox {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
// malloc reuses smaller blocks, which aligning them would spoil, and maps larger ones afresh.
constexpr size_t kAlwaysFresh = size_t{32} << 20;

void advise_whole_huge_pages(void* data, size_t bytes) {
  const size_t lead = -reinterpret_cast<uintptr_t>(data) % kHugePage;
  madvise(static_cast<char*>(data) + lead, (bytes - lead) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

void release(void* data) {
  c10::profiledCPUMemoryReporter().Delete(data);
  std::free(data);
}

// Small pages at the two ends of a buffer would cost as much as twenty huge ones.
c10::DataPtr allocate_aligned(size_t bytes) {
  const size_t rounded = round_up(bytes, kHugePage);
  void* data = rounded < bytes ? nullptr : std::aligned_alloc(kHugePage, rounded);
  TORCH_CHECK_WITH(OutOfMemoryError, data != nullptr, "warpbox: cannot allocate ", bytes, " bytes");
  advise_whole_huge_pages(data, rounded);
  c10::profiledCPUMemoryReporter().New(data, bytes);
  return {data, data, release, c10::Device(c10::kCPU)};
}

class HugePageAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    if (bytes >= kAlwaysFresh) return allocate_aligned(bytes);
    c10::DataPtr block = c10::GetCPUAllocator()->allocate(bytes);
    if (bytes >= 2 * kHugePage) advise_whole_huge_pages(block.get(), bytes);
    return block;
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

}  // namespace

c10::Allocator* cpu_allocator() {
  static HugePageAllocator allocator;
  return &allocator;
}

}  // namespace warpbox
