// Flex-convolution and its gradients in CUDA. A kernel gathers the moments (see jobs.h) of one
// chunk of targets into a matrix, and cuBLAS multiplies it (GEMM). This is the im2col way to
// convolve, with Dp + 1 moments in place of K neighbours.
#include <cstdint>
#include <type_traits>

#include "core/cuda/reduce.h"
#include "core/cuda/tf32.h"
#include "points/flex/cuda_checks.h"
#include "points/flex/cuda_rows.h"
#include "points/flex/cuda_staging.h"
#include "points/flex/formulas.h"
#include "points/flex/jobs.h"

namespace warpbox {
namespace {

// Work so small that a launch would cost more. Spare threads of the first gather do it (kernel
// fusion), a weight or an edge each.
struct SideWork {
  // Theta's matrices go above bias, in one dense [(Dp + 1) · C, D] matrix of the moments' dtype.
  View<3> theta;
  View<2> bias;
  void* matrix = nullptr;
  // Edges to check, if the gather walks given inverse lists and so does not see the neighbours.
  int64_t edges = 0;

  WARPBOX_INLINE int64_t threads() const {
    return (theta.size[0] + 1) * bias.size[0] * bias.size[1] + edges;
  }
};

// Stores adjacent elements of a dense matrix whose `dtype` is that of Stored or of Real.
template <class Stored, class Real, int kWidth>
__device__ __forceinline__ void store_factor(void* matrix, DType dtype, int64_t first,
                                             const Array<Real, kWidth>& values) {
  if (dtype == kRealDType<Real>) return store_pack(static_cast<Real*>(matrix) + first, values);
  store_narrowed(static_cast<Stored*>(matrix) + first, values);
}

template <class Stored, class Real = RealOf<Stored>>
__device__ __forceinline__ void stack_weight(const SideWork& side, DType dtype, int64_t element) {
  const int64_t row = element / side.bias.size[1];
  const int64_t axis = row / side.bias.size[0];
  const View<2> weights = axis < side.theta.size[0] ? side.theta[axis] : side.bias;
  const Real weight = visit_floating(weights.dtype, [&]<class Weight>(Weight) {
    return widen<Real>(*weights.at<Weight>(row % weights.size[0], element % weights.size[1]));
  });
  store_factor<Stored>(side.matrix, dtype, element, Array<Real, 1>{weight});
}

// A word holds two bfloat16, which become floats by a shift and by a mask. The compiler would take
// two instructions for the second.
template <class Real, class Stored, int kWidth>
__device__ __forceinline__ Array<Real, kWidth> widen_pack(const Array<Stored, kWidth>& pack) {
  Array<Real, kWidth> values;
  WARPBOX_UNROLL
  for (int c = 0; c < kWidth; ++c) {
    if constexpr (std::is_same_v<Stored, BFloat16> && kWidth > 1) {
      const uint32_t word = __builtin_bit_cast(Array<uint32_t, kWidth / 2>, pack)[c / 2];
      values[c] = __builtin_bit_cast(float, c % 2 == 0 ? word << 16 : word & 0xFFFF0000U);
    } else {
      values[c] = widen<Real>(pack[c]);
    }
  }
  return values;
}

// Four blocks to a multiprocessor leave 64 registers to a thread. That is enough for the sums of
// four channels, with three sources in flight.
constexpr int kMostGatherWidth = 4;
template <class Stored, class AnyOffsets>
constexpr int kGatherBlocks =
    sizeof(Stored) <= sizeof(float) && !std::is_same_v<AnyOffsets, Offsets<double, uint32_t>>
        ? 4
        : kLeastResidentBlocks;

// A thread walks one target's list and sums one pass's moments of kWidth channels. `out` is [rows,
// (Dp + 1) · C], of type Stored or Real.
template <class Stored, class AnyOffsets, int kWidth>
__global__ void __launch_bounds__(kBlockThreads, (kGatherBlocks<Stored, AnyOffsets>))
    moments_kernel(const Chunk chunk, const Moments moments, int first_axis,
                   const AnyOffsets first_offsets, const MutableView<2> out, const SideWork side) {
  using Real = RealOf<Stored>;
  const int64_t spare = thread_in_grid() - chunk.rows() * (moments.channels() / kWidth);
  if (spare >= 0) {
    if (spare < side.edges) {
      checked_point(moments.graph, spare);
    } else if (spare < side.threads()) {
      stack_weight<Stored>(side, out.dtype, spare - side.edges);
    }
    return;
  }
  const RowThread<kWidth> thread(chunk, moments.channels());

  struct Source {
    Array<Stored, kWidth> features;
    Array<Real, kAxesPerPass> offset;
  };
  auto offsets = first_offsets.of_batch(thread.batch);
  offsets.set_target(static_cast<uint32_t>(thread.target));
  MomentSums<Real> sums[kWidth];
  const Stored* features = moments.features.at<Stored>(thread.batch) + thread.channel;
  const auto stride = static_cast<uint32_t>(moments.features.stride[1] * sizeof(Stored));
  const bool valid = for_each_source<3>(
      {moments.graph}, thread,
      [&](uint32_t source) {
        return Source{load_pack<kWidth>(of_point(features, stride, source)),
                      offsets.template to_source<Real>(source)};
      },
      [&](int /*source*/, const Source& source) {
        const auto values = widen_pack<Real>(source.features);
        WARPBOX_UNROLL
        for (int c = 0; c < kWidth; ++c) sums[c].add(source.offset, values[c]);
      });

  WARPBOX_UNROLL
  for (int index = 0; index < kMomentsPerPass; ++index) {
    const int moment = moment_of(index, first_axis, moments.dims());
    if (moment < 0) continue;
    Array<Real, kWidth> values;
    WARPBOX_UNROLL
    for (int c = 0; c < kWidth; ++c) values[c] = sums[c].result(index, moments.graph.reversed);
    const int64_t column = moment * moments.channels() + thread.channel;
    store_factor<Stored>(out.data, out.dtype, thread.row * out.stride[0] + column, values);
  }
  require_valid_neighbors(valid || moments.graph.reversed);
}

// Prepares a chunk's product for the weights' gradient. A thread copies one element of `other` to
// the dense matrix `rows`. A target without sources gets 0, as a product would spread its NaNs. The
// first chunk also sets the `sum` to 0.
template <class Stored, class Real = RealOf<Stored>>
WARPBOX_KERNEL stage_kernel(const Chunk chunk, const SourceLists lists, const View<3> other,
                            const MutableView<2> rows, const MutableView<2> sum) {
  if (chunk.first_batch == 0 && chunk.first_target == 0) {
    for (int64_t element = thread_in_grid(); element < sum.size[0] * sum.size[1];
         element += threads_in_grid())
      sum.at<Real>()[element] = 0;
  }
  const RowThread<1> thread(chunk, other.size[2]);
  if (thread.row >= chunk.rows()) return;
  const Real value = widen<Real>(*other.at<Stored>(thread.batch, thread.target, thread.channel));
  store_factor<Stored>(rows.data, rows.dtype, thread_in_grid(),
                       Array<Real, 1>{lists.has_sources(thread.batch, thread.target) ? value : 0});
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
        chunking_(cuda, moments.graph, columns() * element_size(dtype) + other_bytes),
        scratch_(allocate_view(cuda, dtype, chunking_.most_rows(), columns())) {
    moments_.graph = source_lists(cuda, moments.graph).graph;
    moments_.features = with_short_stride(cuda, with_adjacent_channels(cuda, moments.features));
    moments_.positions = with_short_stride(cuda, moments_.positions);
    moments_.centres = with_short_stride(cuda, moments_.centres);
  }

  int64_t columns() const { return (moments_.dims() + 1) * moments_.channels(); }
  const Chunking& chunking() const { return chunking_; }
  SourceLists lists() const { return {moments_.graph}; }

  // Calls `body(chunk, moments)`, with the chunk's moments as a [rows, columns] matrix. By then
  // `side` is done.
  template <class Body>
  void for_each(const Body& body, SideWork side = {}) const {
    chunking_.for_each([&](const Chunk& chunk) {
      for (int axis = 0; axis < max(moments_.dims(), 1); axis += kAxesPerPass) {
        gather(chunk, axis, side);
        side = {};
      }
      body(chunk, scratch_.sliced(0, 0, chunk.rows()));
    });
  }

 private:
  void gather(const Chunk& chunk, int first_axis, const SideWork& side) const {
    visit_packs<kMostGatherWidth>({moments_.features}, [&]<class Stored, int kWidth> {
      const int64_t threads = chunk.rows() * (moments_.channels() / kWidth) + side.threads();
      const auto start = [&]<class AnyOffsets>(const AnyOffsets& offsets) {
        launch(moments_kernel<Stored, AnyOffsets, kWidth>, ceil_div(threads, kBlockThreads),
               kBlockThreads, 0, cuda_.stream, chunk, moments_, first_axis, offsets, scratch_,
               side);
      };
      if (moments_.dims() == 0) return start(NoOffsets{});
      visit_real(moments_.positions.dtype, [&]<class Position>(Position) {
        start(Offsets<Position, uint32_t>(moments_, first_axis));
      });
    });
  }

  Cuda cuda_;
  Moments moments_;
  Chunking chunking_;
  MutableView<2> scratch_;
};

// What cuBLAS multiplies in. Moments, and sums over many points, would overflow float16, so that
// is stored as float and multiplied in TF32. GPUs before Ampere have no bfloat16 products.
DType product_dtype(Cuda cuda, DType features) {
  constexpr int kAmpere = 8;
  if (features == DType::kBFloat16 && cuda.generation < kAmpere) return DType::kFloat;
  return features == DType::kHalf ? DType::kFloat : features;
}

}  // namespace

// out = moments · weights, with theta and bias first stacked into one matrix.
void run(Cuda cuda, const Convolve& job) {
  const Graph& graph = job.moments.graph;
  const int64_t columns = job.bias.size[1];
  const DType dtype = product_dtype(cuda, job.out.dtype);
  const MomentChunks chunks(cuda, job.moments, dtype, columns * element_size(dtype));
  const MutableView<2> matrix = allocate_view(cuda, dtype, chunks.columns(), columns);
  const ChunkMatrix out(cuda, chunks.chunking(), job.out, dtype);
  chunks.for_each(
      [&](const Chunk& chunk, const View<2>& moments) {
        out.write(chunk, [&](const MutableView<2>& rows) {
          if (job.out.dtype == DType::kHalf)
            return multiply_in_tf32(moments, matrix, rows, /*add=*/false);
          cuda.workspace->multiply(moments, matrix, rows);
        });
      },
      {job.theta, job.bias, matrix.data, graph.reversed && graph.inverse ? graph.edges() : 0});
}

// out = momentsᵀ · other. `other` is always copied, because some of its rows must be zeroed.
void run(Cuda cuda, const WeightGradient& job) {
  const DType dtype = product_dtype(cuda, job.other.dtype);
  const int64_t columns = job.other.size[2];
  const MomentChunks chunks(cuda, job.moments, dtype, columns * element_size(dtype));
  const MutableView<2> sum = dense_view(job.out.data, job.out.dtype, chunks.columns(), columns);
  const MutableView<2> staging = allocate_view(cuda, dtype, chunks.chunking().most_rows(), columns);
  chunks.for_each([&](const Chunk& chunk, const View<2>& moments) {
    const MutableView<2> other = staging.sliced(0, 0, chunk.rows());
    visit_floating(job.other.dtype, [&]<class Stored>(Stored) {
      launch_rows<1>(stage_kernel<Stored>, cuda, chunk, columns, chunks.lists(), job.other, other,
                     sum);
    });
    if (job.other.dtype == DType::kHalf)
      return multiply_in_tf32(moments.transposed(), other, sum, /*add=*/true);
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
