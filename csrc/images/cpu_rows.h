// The vertical pass of a resize: a weighted sum of whole rows.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/array.h"
#include "core/cpu/convert.h"
#include "core/tiles.h"
#include "images/resize.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

// The source rows that make one row of the result.
template <class From>
struct SourceRows {
  const From* first;
  int64_t row_stride, element_stride;
  int length;
  // How many elements further on the rows lie that will soon be needed. The hardware does not
  // prefetch so many short streams in time.
  int64_t ahead;
};

#if WARPBOX_ISA > 128
// Bytes times 16-bit integer weights, two rows to an instruction (pmaddwd). That is exact, and
// takes half the instructions of widening each row to floats. Returns how many elements it has
// done.
WARPBOX_INLINE int blend_bytes(const SourceRows<uint8_t>& rows, const Taps<float>& taps,
                               float* to) {
  constexpr int kBytes = sizeof(__m256i);
  constexpr int kMostTaps = 256;  // whose sum still fits 32 bits
  if (taps.count == 1 || taps.count > kMostTaps || taps.reach > INT16_MAX) return 0;
  if (rows.length < kBytes) return 0;
  using Integers = Vector<int32_t, kBytes / 4>;
  const int count = taps.count;
  int32_t pairs[kMostTaps / 2];
  for (int tap = 0; tap < count; tap += 2) {
    const auto next = static_cast<int32_t>(tap + 1 < count ? taps.whole_weight(tap + 1) : 0);
    pairs[tap / 2] = static_cast<int32_t>(taps.whole_weight(tap)) | next << 16;
  }
  const __m256 scale = _mm256_set1_ps(taps.scale);
  const auto [start, row_stride, element_stride, length, ahead] = rows;
  const auto read = [ahead = ahead](const uint8_t* bytes) WARPBOX_INLINE_LAMBDA {
    __builtin_prefetch(bytes + ahead);
    return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(bytes));
  };

  int first = 0;
  for (; first + kBytes <= length; first += kBytes) {
    Array<Integers, 4> sums{};
    const auto add = [&](__m256i upper, __m256i lower, int32_t pair) WARPBOX_INLINE_LAMBDA {
      const __m256i weights = _mm256_set1_epi32(pair);
      const __m256i zipped[] = {_mm256_unpacklo_epi8(upper, lower),
                                _mm256_unpackhi_epi8(upper, lower)};
      WARPBOX_UNROLL
      for (int part = 0; part < 4; ++part) {
        const __m256i words = part % 2 == 0 ? _mm256_unpacklo_epi8(zipped[part / 2], __m256i{})
                                            : _mm256_unpackhi_epi8(zipped[part / 2], __m256i{});
        sums[part] += reinterpret_cast<Integers>(_mm256_madd_epi16(words, weights));
      }
    };
    const uint8_t* row = start + first;
    for (int64_t pair = 0; pair < count / 2; ++pair) {
      add(read(row + 2 * pair * row_stride), read(row + (2 * pair + 1) * row_stride), pairs[pair]);
    }
    if (count % 2 == 1) add(read(row + (count - 1) * row_stride), __m256i{}, pairs[count / 2]);
    const auto scaled = [&](int part) WARPBOX_INLINE_LAMBDA {
      return _mm256_cvtepi32_ps(reinterpret_cast<__m256i>(sums[part])) * scale;
    };
    // Unpacking works within each half of a vector, so the halves are out of order.
    _mm256_storeu_ps(to + first, _mm256_permute2f128_ps(scaled(0), scaled(1), 0x20));
    _mm256_storeu_ps(to + first + 8, _mm256_permute2f128_ps(scaled(2), scaled(3), 0x20));
    _mm256_storeu_ps(to + first + 16, _mm256_permute2f128_ps(scaled(0), scaled(1), 0x31));
    _mm256_storeu_ps(to + first + 24, _mm256_permute2f128_ps(scaled(2), scaled(3), 0x31));
  }
  return first;
}
#endif

// Writes the weighted sum, padded with zeros to whole vectors. `weights` are those of `taps`.
template <class Real, class From>
void blend_rows(const SourceRows<From>& given, const Taps<Real>& taps, const Real* weights,
                Real* to) {
  using V = Vector<Real>;
  constexpr int kCount = kLanes<Real>;
  const SourceRows<From> rows = given;  // A copy cannot alias `to`.
  const int count = taps.count;
  const auto blend = [&]<int kVectors>(int first, const auto& read) WARPBOX_INLINE_LAMBDA {
    Array<V, kVectors> sums{};
    for (int tap = 0; tap < count; ++tap) {
      const From* row = rows.first + tap * rows.row_stride;
      const V weight = splat<V>(weights[tap]);
      if (kVectors > 1) __builtin_prefetch(row + rows.ahead + first);
      WARPBOX_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        sums[v] = multiply_add(read(row, first + int64_t{v} * kCount), weight, sums[v]);
      }
    }
    WARPBOX_UNROLL
    for (int64_t v = 0; v < kVectors; ++v) store(to + first + v * kCount, sums[v]);
  };
  const auto adjacent = [](const From* row, int64_t first)
                            WARPBOX_INLINE_LAMBDA { return load_widened<Real>(row + first); };
  const auto one_by_one = [&](const From* row, int64_t first) WARPBOX_INLINE_LAMBDA {
    From elements[kCount] = {};
    for (int lane = 0; lane < tile_extent(rows.length, first, kCount); ++lane) {
      elements[lane] = row[(first + lane) * rows.element_stride];
    }
    return load_widened<Real>(elements);
  };

  constexpr int kUnrolled = 8;
  int first = 0;
  if (rows.element_stride == 1) {
#if WARPBOX_ISA > 128
    if constexpr (std::is_same_v<From, uint8_t> && std::is_same_v<Real, float>) {
      first = blend_bytes(rows, taps, to);
    }
#endif
    for (; first + kUnrolled * kCount <= rows.length; first += kUnrolled * kCount) {
      blend.template operator()<kUnrolled>(first, adjacent);
    }
    for (; first + kCount <= rows.length; first += kCount)
      blend.template operator()<1>(first, adjacent);
  }
  for (; first < rows.length; first += kCount) blend.template operator()<1>(first, one_by_one);
}

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
