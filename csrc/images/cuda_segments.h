// Rearranging rows of bytes with aligned 16-byte accesses, however the rows themselves are aligned.
//
// A segment is some adjacent bytes of one row, and a chunk is 16 aligned bytes. A block first
// copies the chunks that cover its source segments into shared memory (staging, as in a tiled
// transpose). Each thread then puts together one chunk of a target segment from there. Only a chunk
// that overhangs the end of a target segment is written element by element.
#pragma once

#include <cstdint>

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
  const uint8_t* sources[kBlockThreads];
  uint8_t* targets[kBlockThreads];

  __device__ __forceinline__ void stage(int segments, int bytes, Extent extent) {
    __syncthreads();
    const int per_segment = chunks_for(bytes);
    constexpr int kPerThread = kStagedChunks / kBlockThreads;
    Array<uint32_t, 4> chunks[kPerThread] = {};
    WARPBOX_UNROLL
    for (int turn = 0; turn < kPerThread; ++turn) {
      const int chunk = turn * kBlockThreads + thread_in_block();
      if (chunk >= segments * per_segment) continue;
      const uint8_t* source = sources[chunk / per_segment];
      const int start = chunk % per_segment * kChunkBytes - misalignment(source);
      if (start >= bytes || start <= -kChunkBytes) continue;
      chunks[turn] = load_chunk(source, start, bytes, extent);
    }
    WARPBOX_UNROLL
    for (int turn = 0; turn < kPerThread; ++turn) {
      store_pack(staged_ + (turn * kBlockThreads + thread_in_block()) * 4, chunks[turn]);
    }
    __syncthreads();
  }

  // A source segment of `bytes`, once staged.
  template <class T>
  __device__ __forceinline__ const T* staged(int segment, int bytes) const {
    const auto* start =
        reinterpret_cast<const uint8_t*>(staged_) + segment * chunks_for(bytes) * kChunkBytes;
    return reinterpret_cast<const T*>(start + misalignment(sources[segment]));
  }

  // Fills target segments of `count` elements. `reader_at(segment, element)` gives a function that
  // returns that element and then each following one.
  template <class T, class ReaderAt>
  __device__ __forceinline__ void write(int segments, int count, const ReaderAt& reader_at) const {
    constexpr int kWidth = kChunkBytes / sizeof(T);
    const int per_segment = chunks_for(count * int{sizeof(T)});
    for (int chunk = thread_in_block(); chunk < segments * per_segment; chunk += kBlockThreads) {
      T* target = reinterpret_cast<T*>(targets[chunk / per_segment]);
      const int start = chunk % per_segment * kWidth - misalignment(target) / int{sizeof(T)};
      if (start >= count || start <= -kWidth) continue;
      auto next = reader_at(chunk / per_segment, max(start, 0));
      if (start >= 0 && start + kWidth <= count) {
        Array<T, kWidth> elements;
        WARPBOX_UNROLL
        for (int e = 0; e < kWidth; ++e) elements[e] = next();
        store_pack(target + start, elements);
      } else {
        for (int e = max(start, 0); e < min(start + kWidth, count); ++e) target[e] = next();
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

  alignas(kChunkBytes) uint32_t staged_[kStagedChunks * 4];
};

}  // namespace warpbox
