// How the CUDA kernels go through targets. A thread takes kWidth adjacent channels of one target,
// 16 bytes where alignment allows, so the threads of a target read each source's row in one piece.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "core/cuda/launch.h"
#include "core/cuda/memory.h"
#include "core/tiles.h"
#include "points/flex/lists.h"

namespace warpbox {

// Some whole clouds, or some targets of one cloud.
struct Chunk {
  int64_t first_batch, batches;
  int64_t first_target, targets;

  WARPBOX_INLINE int64_t rows() const { return batches * targets; }

  // This chunk of a [B, targets, C] array.
  template <class Data>
  View<3, Data> of(const View<3, Data>& view) const {
    return view.sliced(0, first_batch, batches).sliced(1, first_target, targets);
  }
};

// Cuts a graph's targets into chunks whose scratch stays in the L2 cache until it is read.
class Chunking {
 public:
  Chunking(Cuda cuda, const Graph& graph, int64_t row_bytes)
      : batches_(graph.batches()), targets_(graph.targets()) {
    constexpr int64_t kBytesPerMultiprocessor = int64_t{192} << 10;
    const int64_t rows =
        max<int64_t>(cuda.multiprocessors * kBytesPerMultiprocessor / row_bytes, 1);
    target_step_ = ceil_div(targets_, ceil_div(targets_, rows));
    batch_step_ = min(max<int64_t>(rows / targets_, 1), batches_);
  }

  int64_t most_rows() const { return batch_step_ * target_step_; }

  template <class Body>
  void for_each(const Body& body) const {
    for (int64_t batch = 0; batch < batches_; batch += batch_step_) {
      for (int64_t target = 0; target < targets_; target += target_step_) {
        body(Chunk{batch, min(batch_step_, batches_ - batch), target,
                   min(target_step_, targets_ - target)});
      }
    }
  }

 private:
  int64_t batches_, targets_;
  int64_t batch_step_, target_step_;
};

// A chunk of a [B, targets, C] array as a dense [rows, C] matrix of `dtype`, through a copy if it
// is not one.
template <class Data>
class ChunkMatrix {
 public:
  ChunkMatrix(Cuda cuda, const Chunking& chunking, const View<3, Data>& whole)
      : ChunkMatrix(cuda, chunking, whole, whole.dtype) {}

  ChunkMatrix(Cuda cuda, const Chunking& chunking, const View<3, Data>& whole, DType dtype)
      : workspace_(cuda.workspace), whole_(whole), dtype_(dtype) {
    const auto [batches, targets, channels] = whole.size;
    const bool dense = (channels == 1 || whole.stride[2] == 1) && whole.stride[1] == channels &&
                       (batches == 1 || whole.stride[0] == targets * channels);
    if (dense && dtype == whole.dtype) return;
    staging_ = workspace_->allocate_bytes(chunking.most_rows() * channels * element_size(dtype));
  }

  View<2> read(const Chunk& chunk) const {
    if (staging_ != nullptr) workspace_->copy(chunk.of(whole_), staged(chunk));
    return matrix(chunk);
  }

  // `fill` writes the matrix that it is given.
  template <class Fill>
  void write(const Chunk& chunk, const Fill& fill) const {
    fill(matrix(chunk));
    if (staging_ != nullptr) workspace_->copy(staged(chunk), chunk.of(whole_));
  }

 private:
  MutableView<3> staged(const Chunk& chunk) const {
    return dense_view(staging_, dtype_, chunk.batches, chunk.targets, whole_.size[2]);
  }
  View<2, Data> matrix(const Chunk& chunk) const {
    Data* data = staging_ != nullptr ? staging_ : chunk.of(whole_).data;
    return dense_view(data, dtype_, chunk.rows(), whole_.size[2]);
  }

  Workspace* workspace_;
  View<3, Data> whole_;
  DType dtype_;
  void* staging_ = nullptr;
};

template <class... Size>
MutableView<sizeof...(Size)> allocate_view(Cuda cuda, DType dtype, Size... sizes) {
  return dense_view(cuda.workspace->allocate_bytes((sizes * ... * element_size(dtype))), dtype,
                    sizes...);
}

// A [B, points, C] array as one whose channels are adjacent, which may be a copy.
inline View<3> with_adjacent_channels(Cuda cuda, const View<3>& view) {
  if (view.stride[2] == 1 || view.size[2] == 1) return view;
  const MutableView<3> copy =
      allocate_view(cuda, view.dtype, view.size[0], view.size[1], view.size[2]);
  cuda.workspace->copy(view, copy);
  return copy;
}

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
    wide ? visitor.template operator()<Stored, kWide>() : visitor.template operator()<Stored, 1>();
  });
}

// Starts a thread for each pack of `channels` in the chunk.
template <int kWidth, class... Parameters>
void launch_rows(void (*kernel)(Chunk, Parameters...), Cuda cuda, const Chunk& chunk,
                 int64_t channels, std::type_identity_t<Parameters>... arguments) {
  launch(kernel, ceil_div(chunk.rows() * (channels / kWidth), kBlockThreads), kBlockThreads, 0,
         cuda.stream, chunk, arguments...);
}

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

// Calls `use(source, fetch(source))` for each of a list's sources, in order. Several are fetched
// before the first is used, so that their loads overlap.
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
