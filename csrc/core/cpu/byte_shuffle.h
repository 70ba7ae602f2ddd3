// Rearranging a vector's bytes in an order that is known only at run time.
#pragma once

#include <cstdint>
#include <cstring>

#include "core/cpu/instructions.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

using Bytes = Vector<uint8_t>;

WARPBOX_INLINE Bytes byte_numbers() {
  Bytes numbers{};
  WARPBOX_UNROLL
  for (int byte = 0; byte < kLanes<uint8_t>; ++byte) numbers[byte] = byte;
  return numbers;
}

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

#if WARPBOX_ISA == 256
// AVX2 shuffles bytes within each half of a vector. A place with its top bit set gives 0.
template <>
class ByteShuffle<uint8_t> {
 public:
  WARPBOX_INLINE explicit ByteShuffle(Bytes sources) {
    const Bytes own = sources | ((sources ^ byte_numbers()) & 16) << 3;
    from_own_half_ = reinterpret_cast<__m256i>(own);
    from_other_half_ = reinterpret_cast<__m256i>(own ^ 0x80);
  }

  WARPBOX_INLINE Bytes operator()(Bytes bytes) const {
    const auto given = reinterpret_cast<__m256i>(bytes);
    const __m256i swapped = _mm256_permute4x64_epi64(given, 0b01'00'11'10);
    return reinterpret_cast<Bytes>(_mm256_shuffle_epi8(given, from_own_half_) |
                                   _mm256_shuffle_epi8(swapped, from_other_half_));
  }

 private:
  __m256i from_own_half_, from_other_half_;
};
#elif WARPBOX_ISA == 512
// Not every AVX-512 processor can permute bytes. So these fetch the 16-bit word that holds each
// even byte's source and each odd one's, and then pick the right half of it.
using Words = Vector<uint16_t>;

class HalfPicker {
 public:
  WARPBOX_INLINE explicit HalfPicker(Bytes sources)
      : halves_(reinterpret_cast<__m512i>((byte_numbers() & 14) | (sources & 1))) {}

  WARPBOX_INLINE Bytes operator()(Words even, Words odd) const {
    constexpr uint64_t kOddBytes = 0xAAAAAAAAAAAAAAAA;
    return reinterpret_cast<Bytes>(
        _mm512_mask_shuffle_epi8(_mm512_shuffle_epi8(reinterpret_cast<__m512i>(even), halves_),
                                 kOddBytes, reinterpret_cast<__m512i>(odd), halves_));
  }

 private:
  __m512i halves_;
};

template <>
class ByteShuffle<uint8_t> {
 public:
  WARPBOX_INLINE explicit ByteShuffle(Bytes sources)
      : even_words_((reinterpret_cast<Words>(sources) & 0xFF) >> 1),
        odd_words_(reinterpret_cast<Words>(sources) >> 9),
        pick_(sources) {}

  WARPBOX_INLINE Bytes operator()(Bytes bytes) const {
    const auto words = reinterpret_cast<Words>(bytes);
    return pick_(permute(words, even_words_), permute(words, odd_words_));
  }

 private:
  Words even_words_, odd_words_;
  HalfPicker pick_;
};

// Replaces each byte by its entry in a table of 256.
class ByteTable {
 public:
  WARPBOX_INLINE explicit ByteTable(const uint8_t* entries) {
    std::memcpy(quarters_, entries, 256);
  }

  WARPBOX_INLINE Bytes operator()(Bytes bytes) const {
    const auto words = reinterpret_cast<Words>(bytes);
    const HalfPicker pick(bytes);
    const Bytes low = pick(fetch(0, words >> 1), fetch(0, words >> 9));
    const Bytes high = pick(fetch(2, words >> 1), fetch(2, words >> 9));
    return reinterpret_cast<Vector<int8_t>>(bytes) < 0 ? high : low;
  }

 private:
  // From two quarters, by the low six bits of `places`.
  WARPBOX_INLINE Words fetch(int quarter, Words places) const {
    return reinterpret_cast<Words>(_mm512_permutex2var_epi16(
        quarters_[quarter], reinterpret_cast<__m512i>(places), quarters_[quarter + 1]));
  }

  __m512i quarters_[4];
};
#endif

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
