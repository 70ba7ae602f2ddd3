// Rearranging a vector's bytes in an order that is known only at run time.
#pragma once

#include <cstdint>
#include <cstring>

#include "core/cpu/instructions.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

using Bytes = Vector<uint8_t>;

// Byte i of a result is byte `sources[i]`. Bytes move in whole aligned Units: uint8_t or uint32_t.
template <class Unit>
class ByteShuffle {
 public:
  WARPBOX_INLINE explicit ByteShuffle(Bytes sources)
      : units_((reinterpret_cast<Vector<Unit>>(sources) & 0xFF) / sizeof(Unit)) {}

  WARPBOX_INLINE Bytes operator()(Bytes bytes) const {
    return reinterpret_cast<Bytes>(permute(reinterpret_cast<Vector<Unit>>(bytes), units_));
  }

 private:
  Vector<Unit> units_;
};

#if WARPBOX_ISA == 512
// Not every AVX-512 processor can permute bytes. So fetch the 16-bit word that holds each even
// byte and each odd one, and pick the right half of it.
template <>
class ByteShuffle<uint8_t> {
  using Words = Vector<uint16_t>;

 public:
  WARPBOX_INLINE explicit ByteShuffle(Bytes sources)
      : even_words_((reinterpret_cast<Words>(sources) & 0xFF) >> 1),
        odd_words_(reinterpret_cast<Words>(sources) >> 9),
        halves_(sources & 1) {
    for (int byte = 0; byte < kLanes<uint8_t>; ++byte) halves_[byte] += byte & 14;
  }

  WARPBOX_INLINE Bytes operator()(Bytes bytes) const {
    const auto words = reinterpret_cast<Words>(bytes);
    const auto halves = reinterpret_cast<__m512i>(halves_);
    const auto even = reinterpret_cast<__m512i>(permute(words, even_words_));
    const auto odd = reinterpret_cast<__m512i>(permute(words, odd_words_));
    constexpr uint64_t kOddBytes = 0xAAAAAAAAAAAAAAAA;
    return reinterpret_cast<Bytes>(
        _mm512_mask_shuffle_epi8(_mm512_shuffle_epi8(even, halves), kOddBytes, odd, halves));
  }

 private:
  Words even_words_, odd_words_;
  Bytes halves_;
};

// Replaces each byte by its entry in a table of 256, in the same way.
class ByteTable {
  using Words = Vector<uint16_t>;

 public:
  WARPBOX_INLINE explicit ByteTable(const uint8_t* entries) {
    std::memcpy(quarters_, entries, 256);
  }

  WARPBOX_INLINE Bytes operator()(Bytes bytes) const {
    const auto words = reinterpret_cast<Words>(bytes);
    const Words even = pair_for(words << 8);
    const Words odd = pair_for(words);
    return reinterpret_cast<Bytes>((((words & 1) != 0 ? even >> 8 : even) & 0xFF) |
                                   (((words & 0x100) != 0 ? odd : odd << 8) & 0xFF00));
  }

 private:
  // The two adjacent entries among which is that of each word's high byte.
  WARPBOX_INLINE Words pair_for(Words words) const {
    const Words place = words >> 9;
    return reinterpret_cast<Vector<int16_t>>(words) < 0
               ? permute(quarters_[2], quarters_[3], place & 63)
               : permute(quarters_[0], quarters_[1], place & 63);
  }

  Words quarters_[4];
};
#endif

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
