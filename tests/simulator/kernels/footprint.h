// The ranges of global memory that a kernel reads and writes, by which the runtime checks its
// pointers and its order among streams.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "runtime/simulator.h"

namespace simulator {

class Footprint {
 public:
  // Called for every access, so it mostly just widens a range in a direct-mapped cache.
  void add(uintptr_t address, size_t bytes, bool writes) {
    Access& range = recent_[writes ? 1 : 0][address / kLineBytes % kLines];
    if (range.begin / kLineBytes != address / kLineBytes) {
      if (range.end != 0) older_.push_back(range);
      if (older_.size() > next_merge_) merge();
      range = {address, address, writes};
    }
    range.begin = std::min(range.begin, address);
    range.end = std::max(range.end, address + bytes);
  }

  Accesses take() {
    for (auto& ranges : recent_) {
      for (Access& range : ranges) {
        if (range.end != 0) older_.push_back(std::exchange(range, {}));
      }
    }
    merge();
    return std::exchange(older_, {});
  }

 private:
  // No two of PyTorch's allocations share such a line.
  static constexpr uintptr_t kLineBytes = 512;
  static constexpr size_t kLines = 1024;

  void merge() {
    std::ranges::sort(older_, {},
                      [](const Access& range) { return std::pair(range.writes, range.begin); });
    Accesses merged;
    for (const Access& range : older_) {
      if (!merged.empty() && merged.back().writes == range.writes &&
          range.begin <= merged.back().end) {
        merged.back().end = std::max(merged.back().end, range.end);
      } else {
        merged.push_back(range);
      }
    }
    older_ = std::move(merged);
    next_merge_ = 2 * older_.size() + 16 * kLines;
  }

  std::array<std::array<Access, kLines>, 2> recent_{};
  Accesses older_;
  size_t next_merge_ = 0;
};

}  // namespace simulator
