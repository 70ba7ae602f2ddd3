// Cutting a number of items into tiles of one size.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/portability.h"

namespace warpbox {

template <class Integer>
WARPBOX_INLINE constexpr Integer ceil_div(Integer count, std::type_identity_t<Integer> divisor) {
  return (count + divisor - 1) / divisor;
}

template <class Integer>
WARPBOX_INLINE constexpr Integer round_up(Integer count, std::type_identity_t<Integer> unit) {
  return ceil_div(count, unit) * unit;
}

// The greatest power of two that divides `number`. In two's complement, that is the only bit which
// a number and its negative share.
template <class Integer>
WARPBOX_INLINE constexpr Integer lowest_set_bit(Integer number) {
  return number & -number;
}

// How many of `total` items a tile of up to `tile` holds if it begins at `first`.
WARPBOX_INLINE int tile_extent(int64_t total, int64_t first, int tile) {
  return total - first < tile ? static_cast<int>(total - first) : tile;
}

}  // namespace warpbox
