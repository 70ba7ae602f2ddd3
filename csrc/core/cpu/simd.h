// Moving CPU vectors to and from memory. A `count` is how many items remain: lanes past it are
// not touched in memory, and are 0 in a vector.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

#include "core/array.h"
#include "core/cpu/instructions.h"
#include "core/math.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

template <class V>
WARPBOX_INLINE V keep_first(V vector, int64_t count) {
  using T = ScalarOf<V>;
  return lane_numbers<T>() < static_cast<int>(min<int64_t>(count, kLanes<T>)) ? vector : V{};
}

// A butterfly reduction: each step adds the lane whose number differs in one bit.
template <class V>
WARPBOX_INLINE ScalarOf<V> sum_lanes(V vector) {
  using T = ScalarOf<V>;
  WARPBOX_UNROLL
  for (int distance = kLanes<T> / 2; distance > 0; distance /= 2) {
    vector += permute(vector, lane_numbers<T>() ^ distance);
  }
  return vector[0];
}

// For a vector type of any length.
template <class V>
WARPBOX_INLINE V load_lanes(const void* from, int64_t count) {
  if (count < static_cast<int>(sizeof(V) / sizeof(ScalarOf<V>))) [[unlikely]] {
    return count > 0 ? load_partial<V>(from, static_cast<int>(count)) : V{};
  }
  using Unaligned [[gnu::aligned(1)]] = V;
  return *static_cast<const Unaligned*>(from);
}

template <class V>
WARPBOX_INLINE void store_lanes(void* to, V vector, int64_t count) {
  if (count < static_cast<int>(sizeof(V) / sizeof(ScalarOf<V>))) [[unlikely]] {
    if (count > 0) store_partial(to, vector, static_cast<int>(count));
    return;
  }
  using Unaligned [[gnu::aligned(1)]] = V;
  *static_cast<Unaligned*>(to) = vector;
}

template <class T>
WARPBOX_INLINE Vector<T> load(const T* from, int64_t count = kLanes<T>) {
  return load_lanes<Vector<T>>(from, count);
}

template <class T>
WARPBOX_INLINE void store(T* to, Vector<T> vector, int64_t count = kLanes<T>) {
  store_lanes(to, vector, count);
}

template <class T>
WARPBOX_INLINE Vector<T> load_strided(const T* from, int64_t stride, int64_t count) {
  if (stride == 1) return load(from, count);
  if (stride == 0) return keep_first(splat<Vector<T>>(*from), count);
  Vector<T> vector{};
  if (count >= kLanes<T>) {
    WARPBOX_UNROLL
    for (int lane = 0; lane < kLanes<T>; ++lane) vector[lane] = from[lane * stride];
    return vector;
  }
  T lanes[kLanes<T>] = {};
  for (int lane = 0; lane < count; ++lane) lanes[lane] = from[lane * stride];
  return load(lanes);
}

// From records of kFields numbers (a power of two) to one vector for each field: array of
// structures to structure of arrays, by repeated even-odd shuffles. With as many fields as lanes,
// this transposes.
template <int kFields, class V>
WARPBOX_INLINE Array<V, kFields> deinterleave(Array<V, kFields> fields) {
  static_assert(std::has_single_bit(unsigned{kFields}));
  const auto even = 2 * lane_numbers<ScalarOf<V>>();
  WARPBOX_UNROLL
  for (int round = 1; round < kFields; round *= 2) {
    const auto mixed = fields;
    WARPBOX_UNROLL
    for (int pair = 0; pair < kFields / 2; ++pair) {
      fields[pair] = permute(mixed[2 * pair], mixed[2 * pair + 1], even);
      fields[kFields / 2 + pair] = permute(mixed[2 * pair], mixed[2 * pair + 1], even + 1);
    }
  }
  return fields;
}

template <int kFields, class T>
WARPBOX_INLINE Array<Vector<T>, kFields> load_records(const T* from, int64_t count) {
  Array<Vector<T>, kFields> vectors;
  if constexpr (std::has_single_bit(unsigned{kFields})) {
    WARPBOX_UNROLL
    for (int part = 0; part < kFields; ++part) {
      vectors[part] = load(from + part * kLanes<T>, count * kFields - part * kLanes<T>);
    }
    return deinterleave(vectors);
  } else {
    for (int field = 0; field < kFields; ++field)
      vectors[field] = load_strided(from + field, kFields, count);
    return vectors;
  }
}

// The inverse of load_records.
template <int kFields, class T>
WARPBOX_INLINE void store_records(T* to, Array<Vector<T>, kFields> fields, int64_t count) {
  if constexpr (!std::has_single_bit(unsigned{kFields})) {
    for (int lane = 0; lane < min<int64_t>(count, kLanes<T>); ++lane) {
      for (int field = 0; field < kFields; ++field)
        to[lane * kFields + field] = fields[field][lane];
    }
    return;
  }
  const auto low = (lane_numbers<T>() >> 1) + (lane_numbers<T>() & 1) * kLanes<T>;
  WARPBOX_UNROLL
  for (int round = 1; round < kFields; round *= 2) {
    const auto apart = fields;
    WARPBOX_UNROLL
    for (int pair = 0; pair < kFields / 2; ++pair) {
      fields[2 * pair] = permute(apart[pair], apart[kFields / 2 + pair], low);
      fields[2 * pair + 1] = permute(apart[pair], apart[kFields / 2 + pair], low + kLanes<T> / 2);
    }
  }
  WARPBOX_UNROLL
  for (int part = 0; part < kFields; ++part) {
    store(to + part * kLanes<T>, fields[part], count * kFields - part * kLanes<T>);
  }
}

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
