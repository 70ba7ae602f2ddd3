#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>

namespace warpbox {

// A kernel can fill a large fresh buffer several times faster than Linux maps it in 4 KiB pages.
inline void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr size_t kHugePage = size_t{2} << 20;
  if (bytes < 2 * kHugePage) return;
  const size_t lead = -reinterpret_cast<uintptr_t>(data) % kHugePage;
  madvise(static_cast<char*>(data) + lead, (bytes - lead) / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
}

}  // namespace warpbox
