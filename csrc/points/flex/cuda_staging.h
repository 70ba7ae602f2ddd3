// Staging: copying an array to or from scratch memory when a CUDA kernel or cuBLAS needs another
// layout or dtype.
#pragma once

#include <stdexcept>

#include "points/flex/cuda_chunks.h"

namespace warpbox {

template <class... Size>
MutableView<sizeof...(Size)> allocate_view(Cuda cuda, DType dtype, Size... sizes) {
  return dense_view(cuda.workspace->allocate_bytes((sizes * ... * element_size(dtype))), dtype,
                    sizes...);
}

inline View<3> dense_copy(Cuda cuda, const View<3>& view) {
  const MutableView<3> copy =
      allocate_view(cuda, view.dtype, view.size[0], view.size[1], view.size[2]);
  cuda.workspace->copy(view, copy);
  return copy;
}

// `view` ([B, points, C]) if its channels are adjacent in memory, or else a copy in which they are.
inline View<3> with_adjacent_channels(Cuda cuda, const View<3>& view) {
  return view.stride[2] == 1 || view.size[2] == 1 ? view : dense_copy(cuda, view);
}

// Likewise, if 32 bits can count the bytes from one point to the next.
inline View<3> with_short_stride(Cuda cuda, const View<3>& view) {
  const int64_t most = UINT32_MAX / element_size(view.dtype);
  if (view.size[2] > most) throw std::length_error("warpbox: a point's channels take over 4 GiB");
  return view.stride[1] <= most ? view : dense_copy(cuda, view);
}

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

}  // namespace warpbox
