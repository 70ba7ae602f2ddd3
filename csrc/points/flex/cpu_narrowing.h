// Flex-convolution from many channels to very few, on the CPU. The gradient of a network's first
// layer is one.
//
// The order is the reverse of the usual one: each source's features are first multiplied by theta's
// matrices and by bias. An edge then carries a few products instead of all the channels.
#pragma once

#include <algorithm>
#include <cstdint>

#include "points/cpu_micro_kernel.h"
#include "points/flex/cpu_rows.h"
#include "points/flex/formulas.h"

namespace warpbox::inline WARPBOX_ISA_NAMESPACE {

template <class Real>
class Narrowing {
 public:
  static bool pays(const Convolve& job) {
    const Graph& graph = job.moments.graph;
    return job.moments.dims() == kAxesPerPass && job.out.size[2] <= kColumns &&
           job.moments.channels() >= kProducts && graph.edges_per_cloud() >= 2 * graph.sources();
  }

  static void convolve(Cpu cpu, const Convolve& job) {
    const Graph& graph = job.moments.graph;
    const View<3> products = multiply(cpu, job);
    const SourceLists lists = source_lists(cpu, graph);
    const Tiling tiling(cpu, graph.batches(), graph.targets(),
                        4 * kProducts * graph.neighbors.size[2]);
    tiling.for_each([&](const Tile& tile) {
      Real results[kTileRows * kColumns];
      visit_real(job.moments.positions.dtype, [&]<class Position>(Position) {
        gather<Position>(job.moments, lists, products.at<Real>(tile.batch), tile, results);
      });
      write_matrix(results, kColumns, tile.of(job.out));
    });
  }

 private:
  static constexpr int kColumns = 4;
  static constexpr int kProducts = kMomentsPerPass * kColumns;  // for each source
  using Row = Vector<Real, kColumns>;

  // [B, sources, kProducts]. Each cloud has room for whole tiles.
  static View<3> multiply(Cpu cpu, const Convolve& job) {
    const auto [batches, sources, channels] = job.moments.features.size;
    Real* joined = cpu.workspace->allocate<Real>(channels * kProducts);
    std::memset(joined, 0, channels * kProducts * sizeof(Real));
    for (int64_t moment = 0; moment < kMomentsPerPass; ++moment) {
      read_matrix(moment < kAxesPerPass ? job.theta[moment] : job.bias, joined + moment * kColumns,
                  kProducts);
    }

    const int64_t rows = round_up(sources, kTileRows);
    const MutableView<3> products =
        dense_view(cpu.workspace->allocate<Real>(batches * rows * kProducts), kRealDType<Real>,
                   batches, rows, kProducts);
    const Tiling tiling(cpu, batches, sources, channels * kProducts);
    const TileReader<Real> features(cpu, tiling, job.moments.features);
    tiling.for_each([&](const Tile& tile) {
      multiply_tile(features.read(tile), features.stride(), job.moments.channels(), joined,
                    products.at<Real>(tile.batch, tile.first));
    });
    return products;
  }

  [[gnu::noinline]] static void multiply_tile(const Real* features, int64_t stride,
                                              int64_t channels, const Real* weights,
                                              Real* products) {
    constexpr int kVectors = kProducts / kLanes<Real>;
    constexpr int kRows = std::min(kVectorRegisters * 3 / 4 / kVectors, 12);
    static_assert(kTileRows % kRows == 0);
    for (int64_t row = 0; row < kTileRows; row += kRows) {
      MicroKernel<Real, kRows, kVectors> product;
      for (int64_t channel = 0; channel < channels; ++channel)
        product.add(features + row * stride + channel, stride, weights + channel * kProducts);
      product.template write<false>(products + row * kProducts, kProducts);
    }
  }

  template <class Position>
  [[gnu::noinline]] static void gather(const Moments& moments, const SourceLists lists,
                                       const Real* products, const Tile tile, Real* results) {
    const int64_t sources = lists.graph.sources();
    auto offsets = Offsets<Position>(moments, 0).of_batch(tile.batch);
    for (int64_t row = 0; row < tile.rows; ++row) {
      offsets.set_target(tile.first + row);
      Row linear{};
      Row constant{};
      const Indices list = lists.of(tile.batch, tile.first + row);
      for (int64_t k = 0; k < list.size; ++k) {
        const int64_t source = list[k];
        if (!in_range(source, sources)) continue;
        const auto offset = offsets.template to_source<Real>(source);
        const auto* product = reinterpret_cast<const Row*>(products + source * kProducts);
        linear += offset[0] * product[0] + offset[1] * product[1] + offset[2] * product[2];
        constant += product[kAxesPerPass];
      }
      // In a reversed graph, source minus target is the opposite of the offset.
      const Row result = lists.graph.reversed ? constant - linear : constant + linear;
      std::memcpy(results + row * kColumns, &result, sizeof(Row));
    }
  }
};

}  // namespace warpbox::inline WARPBOX_ISA_NAMESPACE
