// The vector type of the instruction set being compiled (WARPBOX_ISA: its width in bits), and the
// few operations for which the compilers' generic vector code is not good enough.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#ifdef __x86_64__
#include <immintrin.h>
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

// Reads the first `count` lanes, 0 < count < kLanes<T>, and zeroes the rest. T has 4 or 8 bytes.
template <class T>
WARPBOX_INLINE Vector<T> load_partial(const T* from, int count) {
  [[maybe_unused]] const int words = count * static_cast<int>(sizeof(T) / 4);
#if WARPBOX_ISA == 512
  return reinterpret_cast<Vector<T>>(_mm512_maskz_loadu_epi32((1U << words) - 1, from));
#elif WARPBOX_ISA == 256
  const auto mask = reinterpret_cast<__m256i>(lane_numbers<float>() < words);
  return reinterpret_cast<Vector<T>>(
      _mm256_maskload_ps(reinterpret_cast<const float*>(from), mask));
#else
  Vector<T> vector{};
  WARPBOX_UNROLL
  for (int lane = 0; lane < kLanes<T> - 1; ++lane) {
    if (lane < count) vector[lane] = from[lane];
  }
  return vector;
#endif
}

template <class T>
WARPBOX_INLINE void store_partial(T* to, Vector<T> vector, int count) {
#if WARPBOX_ISA == 512
  const int words = count * static_cast<int>(sizeof(T) / 4);
  _mm512_mask_storeu_epi32(to, (1U << words) - 1, reinterpret_cast<__m512i>(vector));
#else
  // AVX2 has a masked store, but it is microcoded on many AMD processors.
  WARPBOX_UNROLL
  for (int lane = 0; lane < kLanes<T> - 1; ++lane) {
    if (lane < count) to[lane] = vector[lane];
  }
#endif
}

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
