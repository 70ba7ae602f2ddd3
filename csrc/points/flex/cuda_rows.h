// Reading rows of features in CUDA. A row is one point's channels. A thread takes a pack of kWidth
// adjacent channels of one target, 16 bytes where alignment allows (a vectorised load). The threads
// of a target then read each source's row in one piece (coalesced access).
#pragma once

#include <cstdint>
#include <initializer_list>

#include "core/cuda/launch.h"
#include "core/cuda/memory.h"
#include "points/flex/cuda_chunks.h"
#include "points/flex/lists.h"

namespace warpbox {

// Calls `visitor.operator()<Stored, kWidth>()` for the first view's type, and the widest packs that
// all the views' rows allow.
template <class Visitor>
void visit_packs(std::initializer_list<View<3>> views, const Visitor& visitor) {
  visit_floating(views.begin()->dtype, [&]<class Stored>(Stored) {
    constexpr int kWide = 16 / sizeof(Stored);
    bool wide = true;
    for (const View<3>& view : views) {
      wide &= reinterpret_cast<uintptr_t>(view.data) % 16 == 0 && view.size[2] % kWide == 0 &&
              view.stride[1] % kWide == 0 && (view.size[0] == 1 || view.stride[0] % kWide == 0);
    }
    if (wide) return visitor.template operator()<Stored, kWide>();
    visitor.template operator()<Stored, 1>();
  });
}

// Starts a thread for each pack of `channels` in the chunk.
template <int kWidth, class... Parameters>
void launch_rows(void (*kernel)(Chunk, Parameters...), Cuda cuda, const Chunk& chunk,
                 int64_t channels, std::type_identity_t<Parameters>... arguments) {
  launch(kernel, ceil_div(chunk.rows() * (channels / kWidth), kBlockThreads), kBlockThreads, 0,
         cuda.stream, chunk, arguments...);
}

// The target and the channels of the calling thread, in a kernel that launch_rows started.
template <int kWidth>
struct RowThread {
  // A chunk has few enough threads for 32-bit division.
  __device__ __forceinline__ RowThread(const Chunk& chunk, int64_t channels) {
    const auto packs = static_cast<unsigned>(channels / kWidth);
    const auto thread = static_cast<unsigned>(thread_in_grid());
    const auto targets = static_cast<unsigned>(chunk.targets);
    row = thread / packs;
    channel = thread % packs * kWidth;
    batch = chunk.first_batch + row / targets;
    target = chunk.first_target + row % targets;
  }

  // This thread's channels of one of its cloud's points.
  template <class T>
  __device__ __forceinline__ Array<T, kWidth> read(const View<3>& view, int64_t point) const {
    return load_pack<kWidth>(view.at<T>(batch, point) + channel);
  }

  unsigned row;  // in the chunk; past its end, there is nothing to do
  unsigned channel;
  int64_t batch, target;
};

// Calls `use(source, fetch(source))` for each of a list's sources, in order, and skips padding.
// Several are fetched before the first is used, so that the waits for memory overlap.
template <class Fetch, class Use>
__device__ __forceinline__ void for_each_source(const Indices& list, int64_t sources,
                                                const Fetch& fetch, const Use& use) {
  using Fetched = decltype(fetch(0));
  constexpr int kInFlight = sizeof(Fetched) <= 32 ? 4 : 2;
  for (int64_t first = 0; first < list.size; first += kInFlight) {
    int source[kInFlight];
    Fetched fetched[kInFlight];
    WARPBOX_UNROLL
    for (int k = 0; k < kInFlight; ++k) {
      const int64_t index = first + k < list.size ? list[first + k] : -1;
      source[k] = in_range(index, sources) ? static_cast<int>(index) : -1;
    }
    WARPBOX_UNROLL
    for (int k = 0; k < kInFlight; ++k) {
      if (source[k] >= 0) fetched[k] = fetch(source[k]);
    }
    WARPBOX_UNROLL
    for (int k = 0; k < kInFlight; ++k) {
      if (source[k] >= 0) use(source[k], fetched[k]);
    }
  }
}

}  // namespace warpbox
