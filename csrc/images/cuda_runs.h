// Rearranging runs of bytes with aligned 16-byte accesses, however the runs are aligned.
//
// A block stages its source runs in shared memory, chunk by aligned chunk. Each thread then puts
// together one aligned chunk of a target run from there. Only a chunk that overhangs the end of a
// target run is written element by element.
#pragma once

#include <cstdint>

#include "core/cuda/launch.h"
#include "core/cuda/memory.h"
#include "core/tiles.h"

namespace warpbox {

constexpr int kChunkBytes = 16;
constexpr int kStagedChunks = 4 * kBlockThreads;

// A run's chunks are counted in whole sectors, so that no two warps share one.
constexpr int kSectorBytes = 2 * kChunkBytes;

// The chunks of the most sectors that a run of `bytes` touches.
WARPBOX_INLINE int chunks_for(int bytes) {
  return 2 * ceil_div(bytes + kSectorBytes - 1, kSectorBytes);
}

__device__ __forceinline__ int misalignment(const void* address) {
  return static_cast<int>(reinterpret_cast<uintptr_t>(address) % kSectorBytes);
}

// A view's first and last byte: any chunk between them can be read, even if it overhangs a run.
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
  RowTiling(int64_t all_rows, int64_t width, int run_pixel_bytes, int runs_per_row,
            int most_runs_per_row) {
    const int most_bytes = (kStagedChunks / runs_per_row / 2 - 1) * kSectorBytes;
    pieces = static_cast<unsigned>(ceil_div(width, most_bytes / run_pixel_bytes));
    pixels = static_cast<int>(ceil_div(width, pieces));
    // Whole chunks, where possible, so that an aligned row has aligned pieces.
    if (pieces > 1 && pixels > kChunkBytes) pixels -= pixels % kChunkBytes;
    pieces = static_cast<unsigned>(ceil_div(width, pixels));
    rows = min(kStagedChunks / (runs_per_row * chunks_for(pixels * run_pixel_bytes)),
               kBlockThreads / most_runs_per_row);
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
class Runs {
 public:
  const uint8_t* sources[kBlockThreads];
  uint8_t* targets[kBlockThreads];

  __device__ __forceinline__ void stage(int runs, int bytes, Extent extent) {
    __syncthreads();
    const int per_run = chunks_for(bytes);
    constexpr int kPerThread = kStagedChunks / kBlockThreads;
    Array<uint32_t, 4> chunks[kPerThread] = {};
    WARPBOX_UNROLL
    for (int turn = 0; turn < kPerThread; ++turn) {
      const int chunk = turn * kBlockThreads + thread_in_block();
      if (chunk >= runs * per_run) continue;
      const uint8_t* source = sources[chunk / per_run];
      const int start = chunk % per_run * kChunkBytes - misalignment(source);
      if (start >= bytes || start <= -kChunkBytes) continue;
      chunks[turn] = load_chunk(source, start, bytes, extent);
    }
    WARPBOX_UNROLL
    for (int turn = 0; turn < kPerThread; ++turn) {
      store_pack(staged_ + (turn * kBlockThreads + thread_in_block()) * 4, chunks[turn]);
    }
    __syncthreads();
  }

  // A source run of `bytes`, once staged.
  template <class T>
  __device__ __forceinline__ const T* staged(int run, int bytes) const {
    const auto* start =
        reinterpret_cast<const uint8_t*>(staged_) + run * chunks_for(bytes) * kChunkBytes;
    return reinterpret_cast<const T*>(start + misalignment(sources[run]));
  }

  // Fills target runs of `count` elements. `reader_at(run, element)` gives a function that returns
  // that element and then each following one.
  template <class T, class ReaderAt>
  __device__ __forceinline__ void write(int runs, int count, const ReaderAt& reader_at) const {
    constexpr int kWidth = kChunkBytes / sizeof(T);
    const int per_run = chunks_for(count * int{sizeof(T)});
    for (int chunk = thread_in_block(); chunk < runs * per_run; chunk += kBlockThreads) {
      T* target = reinterpret_cast<T*>(targets[chunk / per_run]);
      const int start = chunk % per_run * kWidth - misalignment(target) / int{sizeof(T)};
      if (start >= count || start <= -kWidth) continue;
      auto next = reader_at(chunk / per_run, max(start, 0));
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
