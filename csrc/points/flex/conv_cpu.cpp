// Flex-convolution and its gradients on the CPU. A thread gathers the moments (see jobs.h) of one
// tile of targets and multiplies them straight away, so they never travel to main memory.
#include <cstdint>

#include "core/tiles.h"
#include "points/flex/cpu_narrowing.h"
#include "points/flex/cpu_products.h"
#include "points/flex/jobs.h"

namespace warpbox {
namespace {

Tiling tiling_for(Cpu cpu, const Moments& moments, int64_t columns) {
  const int64_t per_channel = (moments.dims() + 1) * (columns + moments.graph.neighbors.size[2]);
  return {cpu, moments.graph.batches(), moments.graph.targets(),
          max<int64_t>(moments.channels(), 16) * per_channel};
}

// out = moments · weights. `Matrix` is PanelWeights or DotWeights. A product writes whole tiles and
// whole vectors, so it goes through scratch memory unless `out` has room for those.
template <class Real, template <class> class Matrix>
void convolve(Cpu cpu, const Convolve& job) {
  const int dims = job.moments.dims();
  const Tiling tiling = tiling_for(cpu, job.moments, job.out.size[2]);
  const MomentTiles<Real> moments(cpu, job.moments, tiling);
  const Matrix<Real> weights(
      cpu, dims + 1, [&](int moment) { return moment < dims ? job.theta[moment] : job.bias; });
  const PerThread<Real> results(cpu, tiling, kTileRows, job.out.size[2]);
  const bool whole_vectors = job.out.dtype == kRealDType<Real> && job.out.stride[2] == 1 &&
                             job.out.size[2] == results.stride();
  tiling.for_each([&](const Tile& tile) {
    if (whole_vectors && tile.rows == kTileRows) {
      return weights.multiply(moments.gather(tile), tile.rows,
                              job.out.at<Real>(tile.batch, tile.first), job.out.stride[1]);
    }
    weights.multiply(moments.gather(tile), tile.rows, results[tile.thread], results.stride());
    write_matrix(results[tile.thread], results.stride(), tile.of(job.out));
  });
}

// Each thread sums momentsᵀ · other over its own tiles. The threads' sums are then added in order.
template <class Real>
void weight_gradient(Cpu cpu, const WeightGradient& job) {
  const auto [moment_count, channels, columns] = job.out.size;
  const int64_t padded_channels = round_up(channels, kLanes<Real>);
  const Tiling tiling = tiling_for(cpu, job.moments, columns);
  const MomentTiles<Real> moments(cpu, job.moments, tiling);
  const TileReader<Real> other(cpu, tiling, job.other);
  const PerThread<Real> sums(cpu, tiling, moment_count * padded_channels, columns);
  const int64_t stride = sums.stride();
  tiling.for_each([&](const Tile& tile) {
    const Real* gathered = moments.gather(tile);
    Real* copy = nullptr;
    for (int row = 0; row < tile.rows; ++row) {
      // Without sources the moments are 0, but 0 times a NaN in `other` would still be NaN.
      if (moments.lists().has_sources(tile.batch, tile.first + row)) continue;
      if (copy == nullptr) copy = other.copy(tile);
      std::memset(copy + row * stride, 0, stride * sizeof(Real));
    }
    const Real* rows = copy != nullptr ? copy : other.read(tile);
    for_each_vector_group<kMostProductVectors>(
        stride / kLanes<Real>, [&]<int kVectors>(int64_t vector) {
          const int64_t column = vector * kLanes<Real>;
          add_transposed_product<Real, kVectors>(job.moments, gathered, tile.rows, rows + column,
                                                 sums[tile.thread] + column, stride);
        });
  });

  for (int64_t row = 0; row < moment_count * channels; ++row) {
    Real* out = job.out.at<Real>(row / channels, row % channels);
    const int64_t start = (row / channels * padded_channels + row % channels) * stride;
    std::memset(out, 0, columns * sizeof(Real));
    for (int thread = 0; thread < tiling.threads(); ++thread) {
      for (int64_t column = 0; column < columns; ++column)
        out[column] += sums[thread][start + column];
    }
  }
}

// Multiplies each target's summed features by theta[a] for all axes a at once, and takes the dot
// product of each result with the target's row of `other`.
template <class Real>
void position_gradient(Cpu cpu, const PositionGradient& job) {
  const auto [dims, channels, columns] = job.theta.size;
  const int64_t stride = round_up(columns, kLanes<Real>);
  const Tiling tiling = tiling_for(cpu, job.sums, dims * stride);
  // theta's matrices side by side, each padded to whole vectors.
  Real* joined = cpu.workspace->allocate<Real>(channels * dims * stride);
  std::memset(joined, 0, channels * dims * stride * sizeof(Real));
  for (int64_t axis = 0; axis < dims; ++axis) {
    read_matrix(job.theta[axis], joined + axis * stride, dims * stride);
  }
  const View<2> matrix = dense_view(joined, kRealDType<Real>, channels, dims * stride);
  const PanelWeights<Real> weights(cpu, 1, [&](int /*moment*/) { return matrix; });

  const MomentTiles<Real> sums(cpu, job.sums, tiling);
  const PerThread<Real> products(cpu, tiling, kTileRows, dims * stride);
  const TileReader<Real> other(cpu, tiling, job.other);
  const Real sign = job.sums.graph.reversed ? 1 : -1;
  tiling.for_each([&](const Tile& tile) {
    const Real* product = products[tile.thread];
    weights.multiply(sums.gather(tile), tile.rows, products[tile.thread], products.stride());
    const Real* rows = other.read(tile);
    for (int row = 0; row < tile.rows; ++row) {
      const bool takes_part = sums.lists().has_sources(tile.batch, tile.first + row);
      for (int64_t axis = 0; axis < job.theta.size[0]; ++axis, product += stride) {
        Vector<Real> dot{};
        for (int64_t column = 0; column < stride; column += kLanes<Real>) {
          dot = multiply_add(load(product + column), load(rows + row * stride + column), dot);
        }
        *job.out.at<Real>(tile.batch, tile.first + row, axis) =
            takes_part ? sign * sum_lanes(dot) : 0;
      }
    }
  });
}

}  // namespace

void run(Cpu cpu, const Convolve& job) {
  visit_real(job.out.dtype, [&]<class Real>(Real) {
    if (Narrowing<Real>::pays(job)) return Narrowing<Real>::convolve(cpu, job);
    if (DotWeights<Real>::pays(job.moments.dims() + 1, job.moments.channels(), job.out.size[2]))
      return convolve<Real, DotWeights>(cpu, job);
    convolve<Real, PanelWeights>(cpu, job);
  });
}

void run(Cpu cpu, const WeightGradient& job) {
  visit_real(job.out.dtype, [&]<class Real>(Real) { weight_gradient<Real>(cpu, job); });
}

void run(Cpu cpu, const PositionGradient& job) {
  visit_real(job.out.dtype, [&]<class Real>(Real) { position_gradient<Real>(cpu, job); });
}

}  // namespace warpbox
