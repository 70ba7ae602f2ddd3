// The SIMD vector type of the instruction set being compiled (WARPBOX_ISA: its width in bits), and
// the few operations for which the compilers' generic vector code is not good enough.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#ifdef __x86_64__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "core/job.h"
#include "core/portability.h"

#if WARPBOX_ISA == 512
#define WARPBOX_ISA_NAMESPACE avx512
#define WARPBOX_X86(name) _mm512_##name
#elif WARPBOX_ISA == 256
#define WARPBOX_ISA_NAMESPACE avx2
#define WARPBOX_X86(name) _mm256_##name
#else
#define WARPBOX_ISA_NAMESPACE portable
#ifdef __x86_64__
#define WARPBOX_X86(name) _mm_##name
#endif
#endif

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

using Cpu = std::conditional_t<WARPBOX_ISA == 512, Avx512,
                               std::conditional_t<WARPBOX_ISA == 256, Avx2, Portable>>;

template <class T>
constexpr int kLanes = WARPBOX_ISA / 8 / sizeof(T);

#if WARPBOX_ISA == 512 || defined(__aarch64__)
constexpr int kVectorRegisters = 32;
#else
constexpr int kVectorRegisters = 16;
#endif

template <class T, int kCount>
struct VectorImpl {
  using Type [[gnu::vector_size(kCount * sizeof(T))]] = T;
};
template <class T, int kCount = kLanes<T>>
using Vector = typename VectorImpl<T, kCount>::Type;

// A vector of lane numbers for Vector<T>.
template <class T>
using LaneIndices = Vector<std::conditional_t<sizeof(T) == 8, int64_t, int32_t>>;

template <class T>
WARPBOX_INLINE LaneIndices<T> lane_numbers() {
  LaneIndices<T> numbers{};
  WARPBOX_UNROLL
  for (int lane = 0; lane < kLanes<T>; ++lane) numbers[lane] = lane;
  return numbers;
}

#ifdef WARPBOX_X86
WARPBOX_INLINE Vector<float> native_min(Vector<float> a, Vector<float> b) {
  return WARPBOX_X86(min_ps)(a, b);
}
WARPBOX_INLINE Vector<float> native_max(Vector<float> a, Vector<float> b) {
  return WARPBOX_X86(max_ps)(a, b);
}
WARPBOX_INLINE Vector<double> native_min(Vector<double> a, Vector<double> b) {
  return WARPBOX_X86(min_pd)(a, b);
}
WARPBOX_INLINE Vector<double> native_max(Vector<double> a, Vector<double> b) {
  return WARPBOX_X86(max_pd)(a, b);
}
#endif

#if WARPBOX_ISA > 128
WARPBOX_INLINE Vector<float> native_fma(Vector<float> a, Vector<float> b, Vector<float> c) {
  return WARPBOX_X86(fmadd_ps)(a, b, c);
}
WARPBOX_INLINE Vector<double> native_fma(Vector<double> a, Vector<double> b, Vector<double> c) {
  return WARPBOX_X86(fmadd_pd)(a, b, c);
}
#elif defined(__aarch64__)
WARPBOX_INLINE Vector<float> native_fma(Vector<float> a, Vector<float> b, Vector<float> c) {
  return vfmaq_f32(c, a, b);
}
WARPBOX_INLINE Vector<double> native_fma(Vector<double> a, Vector<double> b, Vector<double> c) {
  return vfmaq_f64(c, a, b);
}
#endif

// Between vectors of 4-byte integers and of as many shorter ones. A value must fit its new lane.
// GCC would go through half-size vectors, or lane by lane.
template <class To, class From>
WARPBOX_INLINE To resize_lanes(From from) {
#if WARPBOX_ISA > 128
  using Short = std::remove_cvref_t<decltype(from[0])>;
  if constexpr (sizeof(To) == sizeof(Vector<float>) && sizeof(Short) == 2) {
    const auto packed = reinterpret_cast<Vector<long long, sizeof(From) / 8>>(from);
    return reinterpret_cast<To>(std::is_signed_v<Short> ? WARPBOX_X86(cvtepi16_epi32)(packed)
                                                        : WARPBOX_X86(cvtepu16_epi32)(packed));
  } else if constexpr (sizeof(To) == sizeof(Vector<float>) && sizeof(Short) == 1) {
    __m128i packed{};
    std::memcpy(&packed, &from, sizeof(From));
    return reinterpret_cast<To>(std::is_signed_v<Short> ? WARPBOX_X86(cvtepi8_epi32)(packed)
                                                        : WARPBOX_X86(cvtepu8_epi32)(packed));
  } else if constexpr (sizeof(From) == sizeof(Vector<float>)) {
    constexpr bool kBytes = sizeof(To) * 4 == sizeof(From);
    To to;
#if WARPBOX_ISA == 512
    if constexpr (kBytes) {
      to = reinterpret_cast<To>(_mm512_cvtepi32_epi8(reinterpret_cast<__m512i>(from)));
    } else {
      to = reinterpret_cast<To>(_mm512_cvtepi32_epi16(reinterpret_cast<__m512i>(from)));
    }
#else
    const auto low_bits = reinterpret_cast<__m256i>(from & (kBytes ? 0xFF : 0xFFFF));
    __m128i packed =
        _mm_packus_epi32(_mm256_castsi256_si128(low_bits), _mm256_extracti128_si256(low_bits, 1));
    if constexpr (kBytes) packed = _mm_packus_epi16(packed, packed);
    std::memcpy(&to, &packed, sizeof(To));
#endif
    return to;
  }
#endif
  return __builtin_convertvector(from, To);
}

WARPBOX_INLINE Vector<double> widen_to_double(Vector<float, kLanes<double>> floats) {
#if WARPBOX_ISA > 128
  return WARPBOX_X86(cvtps_pd)(floats);
#else
  return __builtin_convertvector(floats, Vector<double>);
#endif
}

// One bit for each lane of a comparison's result, whose lanes have 4 or 8 bytes.
template <class Mask>
WARPBOX_INLINE unsigned lane_bits(Mask mask) {
  constexpr bool kWords = sizeof(mask[0]) == 4;
#if WARPBOX_ISA == 512
  const auto lanes = reinterpret_cast<__m512i>(mask);
  return kWords ? _mm512_movepi32_mask(lanes) : _mm512_movepi64_mask(lanes);
#elif defined(WARPBOX_X86)
  return kWords ? WARPBOX_X86(movemask_ps)(reinterpret_cast<Vector<float>>(mask))
                : WARPBOX_X86(movemask_pd)(reinterpret_cast<Vector<double>>(mask));
#else
  unsigned bits = 0;
  WARPBOX_UNROLL
  for (int lane = 0; lane < (kWords ? 4 : 2); ++lane) bits |= mask[lane] & 1U << lane;
  return bits;
#endif
}

// Lane i of the result is lane `indices[i]` of `low` followed by `high`.
template <class V, class Indices>
WARPBOX_INLINE V permute(V low, V high, Indices indices) {
#ifdef __clang__
  constexpr int kCount = sizeof(V) / sizeof(low[0]);
  V result{};
  WARPBOX_UNROLL
  for (int lane = 0; lane < kCount; ++lane) {
    result[lane] = indices[lane] < kCount ? low[indices[lane]] : high[indices[lane] - kCount];
  }
  return result;
#else
  return __builtin_shuffle(low, high, indices);
#endif
}

template <class V, class Indices>
WARPBOX_INLINE V permute(V vector, Indices indices) {
#ifdef __clang__
  V result{};
  WARPBOX_UNROLL
  for (unsigned lane = 0; lane < sizeof(V) / sizeof(vector[0]); ++lane) {
    result[lane] = vector[indices[lane]];
  }
  return result;
#else
  return __builtin_shuffle(vector, indices);
#endif
}

// Reads the first `count` lanes of V, at least one, and zeroes the rest.
template <class V>
WARPBOX_INLINE V load_partial(const void* from, int count) {
  constexpr int kLaneBytes = sizeof(V{}[0]);
#if WARPBOX_ISA == 512
  if constexpr (sizeof(V) <= 64) {
    const __m512i bytes = _mm512_maskz_loadu_epi8(_bzhi_u64(~0ULL, count * kLaneBytes), from);
    V vector;
    std::memcpy(&vector, &bytes, sizeof(V));
    return vector;
  }
#elif WARPBOX_ISA == 256
  if constexpr (sizeof(V) == 32 && kLaneBytes >= 4) {
    const auto mask = reinterpret_cast<__m256i>(lane_numbers<float>() < count * (kLaneBytes / 4));
    return reinterpret_cast<V>(_mm256_maskload_ps(static_cast<const float*>(from), mask));
  }
#endif
  V vector{};
  WARPBOX_UNROLL
  for (int lane = 0; lane < static_cast<int>(sizeof(V)) / kLaneBytes; ++lane) {
    if (lane >= count) break;
    auto element = vector[0];
    std::memcpy(&element, static_cast<const char*>(from) + lane * kLaneBytes, kLaneBytes);
    vector[lane] = element;
  }
  return vector;
}

template <class V>
WARPBOX_INLINE void store_partial(void* to, V vector, int count) {
  constexpr int kLaneBytes = sizeof(vector[0]);
#if WARPBOX_ISA == 512
  if constexpr (sizeof(V) <= 64) {
    __m512i bytes{};
    std::memcpy(&bytes, &vector, sizeof(V));
    return _mm512_mask_storeu_epi8(to, _bzhi_u64(~0ULL, count * kLaneBytes), bytes);
  }
#endif
  // AVX2 has a masked store, but it is microcoded on many AMD processors.
  WARPBOX_UNROLL
  for (int lane = 0; lane < static_cast<int>(sizeof(V)) / kLaneBytes; ++lane) {
    if (lane >= count) break;
    const auto element = vector[lane];
    std::memcpy(static_cast<char*>(to) + lane * kLaneBytes, &element, kLaneBytes);
  }
}

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
