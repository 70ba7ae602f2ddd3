// Flex-convolution and its gradients in CUDA. A kernel gathers the moments (see jobs.h) of one
// chunk of targets into a matrix, and cuBLAS multiplies it (GEMM). This is the im2col way to
// convolve, with Dp + 1 moments in place of K neighbours.
#include <cstdint>

#include "core/cuda/reduce.h"
#include "points/flex/cuda_rows.h"
#include "points/flex/cuda_staging.h"
#include "points/flex/formulas.h"
#include "points/flex/jobs.h"

namespace warpbox {
namespace {

// A thread walks one target's list and sums the moments of kWidth channels. `out` is [rows, (Dp +
// 1) · C], of type Stored or Real.
template <class Stored, class Position, int kWidth>
WARPBOX_KERNEL moments_kernel(const Chunk chunk, const Moments moments, const SourceLists lists,
                              const MutableView<2> out) {
  using Real = RealOf<Stored>;
  const RowThread<kWidth> thread(chunk, moments.channels());
  if (thread.row >= chunk.rows()) return;

  struct Source {
    Array<Stored, kWidth> features;
    Array<Real, kAxesPerPass> offset;
  };
  for (int first_axis = 0; first_axis < max(moments.dims(), 1); first_axis += kAxesPerPass) {
    Offsets<Position> offsets(moments, thread.batch, first_axis);
    offsets.set_target(thread.target);
    MomentSums<Real> sums[kWidth];
    for_each_source(
        lists.of(thread.batch, thread.target), lists.graph.sources(),
        [&](int source) {
          return Source{thread.template read<Stored>(moments.features, source),
                        offsets.template to_source<Real>(source)};
        },
        [&](int /*source*/, const Source& source) {
          WARPBOX_UNROLL
          for (int c = 0; c < kWidth; ++c)
            sums[c].add(source.offset, widen<Real>(source.features[c]));
        });

    WARPBOX_UNROLL
    for (int index = 0; index < kMomentsPerPass; ++index) {
      const int moment = moment_of(index, first_axis, moments.dims());
      if (moment < 0) continue;
      Array<Real, kWidth> values;
      WARPBOX_UNROLL
      for (int c = 0; c < kWidth; ++c) values[c] = sums[c].result(index, lists.graph.reversed);
      const int64_t column = moment * moments.channels() + thread.channel;
      if (out.dtype == kRealDType<Real>) {
        store_pack(out.at<Real>(thread.row) + column, values);
      } else {
        store_narrowed(out.at<Stored>(thread.row) + column, values);
      }
    }
  }
}

// Zeroes the rows of targets that have no sources, whose NaNs a product would spread. They are
// few, so one thread takes a whole row. `rows` is dense.
template <class Stored>
WARPBOX_KERNEL clear_unlinked_kernel(const Chunk chunk, const SourceLists lists,
                                     const MutableView<2> rows) {
  const RowThread<1> thread(chunk, /*channels=*/1);
  if (thread.row >= chunk.rows() || lists.has_sources(thread.batch, thread.target)) return;
  for (int64_t column = 0; column < rows.size[1]; ++column)
    rows.at<Stored>(thread.row)[column] = {};
}

// The last step of the position gradient. A warp takes one target, and for each axis the dot
// product of its D `products` with its row of `other`. `products` is [rows, Dp · D], and `other` is
// [rows, D].
template <class Stored, class Real = RealOf<Stored>>
WARPBOX_KERNEL dot_kernel(const Chunk chunk, const SourceLists lists, const Real* products,
                          const View<2> other, Real sign, const MutableView<3> out) {
  const int64_t row = thread_in_grid() / kWarpSize;
  const int lane = thread_in_block() % kWarpSize;
  if (row >= chunk.rows()) return;
  const bool takes_part = lists.has_sources(chunk.first_batch + row / chunk.targets,
                                            chunk.first_target + row % chunk.targets);
  const int64_t columns = takes_part ? other.size[1] : 0;
  for (int64_t axis = 0; axis < out.size[2]; ++axis) {
    const Real* product = products + (row * out.size[2] + axis) * columns;
    Real dot = 0;
    for (int64_t column = lane; column < columns; column += kWarpSize) {
      dot = multiply_add(product[column], widen<Real>(other.at<Stored>(row)[column]), dot);
    }
    dot = warp_sum(dot);
    if (lane == 0) *out.at<Real>(row / chunk.targets, row % chunk.targets, axis) = sign * dot;
  }
}

// Computes the moments of all targets, one chunk at a time, into the same scratch memory.
class MomentChunks {
 public:
  // `other_bytes` is the scratch that the caller needs for each row.
  MomentChunks(Cuda cuda, const Moments& moments, DType dtype, int64_t other_bytes)
      : cuda_(cuda),
        moments_(moments),
        lists_(source_lists(cuda, moments.graph)),
        chunking_(cuda, moments.graph, columns() * element_size(dtype) + other_bytes),
        scratch_(allocate_view(cuda, dtype, chunking_.most_rows(), columns())) {
    moments_.features = with_adjacent_channels(cuda, moments.features);
  }

  int64_t columns() const { return (moments_.dims() + 1) * moments_.channels(); }
  const Chunking& chunking() const { return chunking_; }
  const SourceLists& lists() const { return lists_; }

  // Calls `body(chunk, moments)`, with the chunk's moments as a [rows, columns] matrix.
  template <class Body>
  void for_each(const Body& body) const {
    chunking_.for_each([&](const Chunk& chunk) {
      gather(chunk);
      body(chunk, scratch_.sliced(0, 0, chunk.rows()));
    });
  }

 private:
  void gather(const Chunk& chunk) const {
    visit_packs({moments_.features}, [&]<class Stored, int kWidth> {
      launch_rows<kWidth>(moments_.positions.dtype == DType::kDouble
                              ? moments_kernel<Stored, double, kWidth>
                              : moments_kernel<Stored, float, kWidth>,
                          cuda_, chunk, moments_.channels(), moments_, lists_, scratch_);
    });
  }

  Cuda cuda_;
  Moments moments_;
  SourceLists lists_;
  Chunking chunking_;
  MutableView<2> scratch_;
};

// What cuBLAS multiplies in. Moments, and sums over many points, would overflow float16, and GPUs
// before Ampere have no bfloat16 products.
DType product_dtype(Cuda cuda, DType features) {
  constexpr int kAmpere = 8;
  if (features == DType::kBFloat16 && cuda.generation < kAmpere) return DType::kFloat;
  return features == DType::kHalf ? DType::kFloat : features;
}

}  // namespace

// out = moments · weights, with theta and bias first stacked into one matrix.
void run(Cuda cuda, const Convolve& job) {
  const int dims = job.moments.dims();
  const auto [channels, columns] = job.bias.size;
  const DType dtype = product_dtype(cuda, job.out.dtype);
  const MutableView<3> weights = allocate_view(cuda, dtype, dims + 1, channels, columns);
  if (dims > 0) cuda.workspace->copy(job.theta, weights.sliced(0, 0, dims));
  cuda.workspace->copy(job.bias.batched(), weights.sliced(0, dims, 1));

  const MomentChunks chunks(cuda, job.moments, dtype, columns * element_size(dtype));
  const View<2> matrix = dense_view(weights.data, weights.dtype, chunks.columns(), columns);
  const ChunkMatrix out(cuda, chunks.chunking(), job.out, dtype);
  chunks.for_each([&](const Chunk& chunk, const View<2>& moments) {
    out.write(chunk,
              [&](const MutableView<2>& rows) { cuda.workspace->multiply(moments, matrix, rows); });
  });
}

// out += momentsᵀ · other. `other` is always copied, because some of its rows must be zeroed.
void run(Cuda cuda, const WeightGradient& job) {
  const DType dtype = product_dtype(cuda, job.other.dtype);
  const int64_t columns = job.other.size[2];
  const MomentChunks chunks(cuda, job.moments, dtype, columns * element_size(dtype));
  const MutableView<2> sum = dense_view(job.out.data, job.out.dtype, chunks.columns(), columns);
  const MutableView<2> staging = allocate_view(cuda, dtype, chunks.chunking().most_rows(), columns);
  chunks.for_each([&](const Chunk& chunk, const View<2>& moments) {
    const MutableView<2> other = staging.sliced(0, 0, chunk.rows());
    cuda.workspace->copy(chunk.of(job.other),
                         dense_view(other.data, dtype, chunk.batches, chunk.targets, columns));
    visit_floating(dtype, [&]<class Stored>(Stored) {
      launch_rows<1>(clear_unlinked_kernel<Stored>, cuda, chunk, 1, chunks.lists(), other);
    });
    cuda.workspace->multiply_add(moments.transposed(), other, sum);
  });
}

// Multiplies each target's summed features by theta's matrices side by side, and ends with
// dot_kernel. It uses neither TF32 nor bfloat16: a point's gradients as a centre and as a neighbour
// largely cancel, which would leave mostly rounding error.
void run(Cuda cuda, const PositionGradient& job) {
  const DType real = job.out.dtype;
  const auto [dims, channels, columns] = job.theta.size;
  const MutableView<2> matrix = allocate_view(cuda, real, channels, dims * columns);
  cuda.workspace->copy(
      job.theta, {matrix.data, real, {dims, channels, columns}, {columns, dims * columns, 1}});

  const MomentChunks chunks(cuda, job.sums, real, (dims + 1) * columns * element_size(real));
  const MutableView<2> products =
      allocate_view(cuda, real, chunks.chunking().most_rows(), dims * columns);
  const ChunkMatrix other(cuda, chunks.chunking(), job.other);
  chunks.for_each([&](const Chunk& chunk, const View<2>& sums) {
    cuda.workspace->multiply_in_full_precision(sums, matrix, products.sliced(0, 0, chunk.rows()));
    visit_floating(job.other.dtype, [&]<class Stored>(Stored) {
      launch(dot_kernel<Stored>, ceil_div(chunk.rows() * kWarpSize, kBlockThreads), kBlockThreads,
             0, cuda.stream, chunk, chunks.lists(), products.at<RealOf<Stored>>(),
             other.read(chunk), job.sums.graph.reversed ? 1 : -1, chunk.of(job.out));
    });
  });
}

}  // namespace warpbox
