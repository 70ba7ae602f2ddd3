// Rearranging rows of bytes with aligned 16-byte accesses, however the rows themselves are aligned.
//
// A segment is some adjacent bytes of one row, and a chunk is 16 aligned bytes. A block first
// copies the chunks that cover its source segments into shared memory (staging, as in a tiled
// transpose). Each thread then puts together one chunk of a target segment from there. Only a chunk
// that overhangs the end of a target segment is written element by element.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/cuda/launch.h"
#include "core/cuda/memory.h"
#include "core/tiles.h"

namespace warpbox {

constexpr int kChunkBytes = 16;
constexpr int kStagedChunks = 4 * kBlockThreads;

// A GPU moves memory in sectors. Each segment gets whole ones, so that no two warps fetch the same.
constexpr int kSectorBytes = 2 * kChunkBytes;

// How many chunks cover a segment of `bytes`, at the worst alignment.
WARPBOX_INLINE int chunks_for(int bytes) {
  return 2 * ceil_div(bytes + kSectorBytes - 1, kSectorBytes);
}

__device__ __forceinline__ int misalignment(const void* address) {
  return static_cast<int>(reinterpret_cast<uintptr_t>(address) % kSectorBytes);
}

// Finds which segment a chunk belongs to. A GPU has no integer division, so this multiplies by a
// fixed-point reciprocal (Granlund and Montgomery, 1994), which is exact for numbers as small as
// these.
class ChunkNumbers {
 public:
  __device__ __forceinline__ explicit ChunkNumbers(int segment_bytes)
      : per_segment(chunks_for(segment_bytes)), reciprocal_(UINT32_MAX / per_segment + 1) {}

  __device__ __forceinline__ int segment(int chunk) const {
    return static_cast<int>(uint64_t{static_cast<uint32_t>(chunk)} * reciprocal_ >> 32);
  }
  __device__ __forceinline__ int place_in_segment(int chunk) const {
    return chunk - segment(chunk) * per_segment;
  }

  const int per_segment;

 private:
  uint32_t reciprocal_;
};

// A view's first and last byte: any chunk between them can be read, even if it overhangs a segment.
struct Extent {
  uintptr_t first, last;
};

template <int kRank>
Extent extent_of(const View<kRank>& view) {
  int64_t last = 0;
  for (int dim = 0; dim < kRank; ++dim) last += (view.size[dim] - 1) * view.stride[dim];
  const auto first = reinterpret_cast<uintptr_t>(view.data);
  return {first, first + (last + 1) * element_size(view.dtype) - 1};
}

// Rows are cut into pieces of `pixels`, and a block takes the same piece of `rows` rows.
struct RowTiling {
  RowTiling(int64_t all_rows, int64_t width, int segment_pixel_bytes, int segments_per_row,
            int most_segments_per_row) {
    const int most_bytes = (kStagedChunks / segments_per_row / 2 - 1) * kSectorBytes;
    pieces = static_cast<unsigned>(ceil_div(width, most_bytes / segment_pixel_bytes));
    pixels = static_cast<int>(ceil_div(width, pieces));
    // Whole chunks, where possible, so that an aligned row has aligned pieces.
    if (pieces > 1 && pixels > kChunkBytes) pixels -= pixels % kChunkBytes;
    pieces = static_cast<unsigned>(ceil_div(width, pixels));
    rows = min(kStagedChunks / (segments_per_row * chunks_for(pixels * segment_pixel_bytes)),
               kBlockThreads / most_segments_per_row);
    blocks = ceil_div(all_rows, rows) * pieces;
  }

  __device__ __forceinline__ int64_t first_row() const {
    return int64_t{blockIdx.x / pieces} * rows;
  }
  __device__ __forceinline__ int64_t first_pixel() const {
    return int64_t{blockIdx.x % pieces} * pixels;
  }

  int rows, pixels;
  unsigned pieces;
  int64_t blocks;
};

// In shared memory. Threads set `sources` and `targets`, and then all call `stage`.
class Segments {
 public:
  // How far before and after a staged segment it is safe to read.
  static constexpr int kMarginBytes = 2 * kChunkBytes;

  const uint8_t* sources[kBlockThreads];
  uint8_t* targets[kBlockThreads];

  __device__ __forceinline__ void stage(int segments, int bytes, Extent extent) {
    __syncthreads();
    const ChunkNumbers numbers(bytes);
    constexpr int kPerThread = kStagedChunks / kBlockThreads;
    Array<uint32_t, 4> chunks[kPerThread] = {};
    WARPBOX_UNROLL
    for (int turn = 0; turn < kPerThread; ++turn) {
      const int chunk = turn * kBlockThreads + thread_in_block();
      if (chunk >= segments * numbers.per_segment) continue;
      const uint8_t* source = sources[numbers.segment(chunk)];
      const int start = numbers.place_in_segment(chunk) * kChunkBytes - misalignment(source);
      if (start >= bytes || start <= -kChunkBytes) continue;
      chunks[turn] = load_chunk(source, start, bytes, extent);
    }
    WARPBOX_UNROLL
    for (int turn = 0; turn < kPerThread; ++turn) {
      store_pack(staged_ + kMarginWords + (turn * kBlockThreads + thread_in_block()) * 4,
                 chunks[turn]);
    }
    if (const int word = thread_in_block(); word < kMarginWords) {
      staged_[word] = staged_[kMarginWords + kStagedChunks * 4 + word] = 0;
    }
    __syncthreads();
  }

  // Where a source segment of `bytes` begins once it is staged, as an offset for `staged`.
  __device__ __forceinline__ static int start_of(int segment, int bytes, const uint8_t* source) {
    return kMarginBytes + segment * chunks_for(bytes) * kChunkBytes + misalignment(source);
  }
  template <class T>
  __device__ __forceinline__ const T* staged(int offset) const {
    return reinterpret_cast<const T*>(reinterpret_cast<const uint8_t*>(staged_) + offset);
  }

  // Fills target segments of `count` elements of T. `chunk_at(segment, first)` gives the 16 bytes
  // that begin at element `first`. Those may overhang either end of the segment, where any value
  // will do.
  template <class T, class ChunkAt>
  __device__ __forceinline__ void write(int segments, int count, const ChunkAt& chunk_at) const {
    constexpr int kWidth = kChunkBytes / sizeof(T);
    const ChunkNumbers numbers(count * int{sizeof(T)});
    for (int chunk = thread_in_block(); chunk < segments * numbers.per_segment;
         chunk += kBlockThreads) {
      T* target = reinterpret_cast<T*>(targets[numbers.segment(chunk)]);
      const int first =
          numbers.place_in_segment(chunk) * kWidth - misalignment(target) / int{sizeof(T)};
      if (first >= count || first <= -kWidth) continue;
      const auto values = chunk_at(numbers.segment(chunk), first);
      if (first >= 0 && first + kWidth <= count) {
        store_pack(reinterpret_cast<std::remove_cvref_t<decltype(values[0])>*>(target + first),
                   values);
        continue;
      }
      const auto elements = __builtin_bit_cast(Array<T, kWidth>, values);
      const unsigned inside = (~0U << max(-first, 0)) & ~(~0U << min(count - first, kWidth));
      WARPBOX_UNROLL
      for (int e = 0; e < kWidth; ++e) {
        if ((inside >> e & 1U) != 0) target[first + e] = elements[e];
      }
    }
  }

 private:
  __device__ __forceinline__ static Array<uint32_t, 4> load_chunk(const uint8_t* source, int start,
                                                                  int bytes, Extent extent) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(source) + start;
    if (address >= extent.first && address + kChunkBytes - 1 <= extent.last) {
      return load_pack<4>(reinterpret_cast<const uint32_t*>(source + start));
    }
    Array<uint32_t, 4> chunk{};
    WARPBOX_UNROLL
    for (int byte = 0; byte < kChunkBytes; ++byte) {
      if (start + byte < 0 || start + byte >= bytes) continue;
      chunk[byte / 4] |= uint32_t{source[start + byte]} << (byte % 4 * 8);
    }
    return chunk;
  }

  static constexpr int kMarginWords = kMarginBytes / 4;
  alignas(kChunkBytes) uint32_t staged_[kStagedChunks * 4 + 2 * kMarginWords];
};

}  // namespace warpbox
