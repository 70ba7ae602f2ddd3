// flip_normalize on the CPU: (pixel - offset) * factor for each channel, with flips and a change of
// layout.
//
// A piece of a row is first converted to Real, in a buffer that stays in the L1 cache. From there a
// group of pixels is read as one SIMD vector for each channel, and permuted into the result's
// order. That one permutation does the horizontal flip and the change between interleaved (RGBRGB)
// and planar (RRGGBB).
#include <cstdint>
#include <initializer_list>

#include "core/cpu/read.h"
#include "core/tiles.h"
#include "images/formulas.h"
#include "images/jobs.h"

namespace warpbox {
namespace {

constexpr int kPiecePixels = 256;
constexpr int kMostPermutedChannels = 4;

// Where the lanes of a group's vectors come from, counting through the vectors that it reads.
template <class Real, int kChannels>
struct Permutation {
  Permutation(const FlipNormalize& job, int64_t first_channel, bool from_interleaved,
              bool to_interleaved) {
    constexpr int kPixels = kLanes<Real>;
    for (int element = 0; element < kChannels * kPixels; ++element) {
      const int channel = to_interleaved ? element % kChannels : element / kPixels;
      const int pixel = to_interleaved ? element / kChannels : element % kPixels;
      const int vector = element / kPixels;
      const int lane = element % kPixels;
      offset[vector][lane] = static_cast<Real>(job.offset[first_channel + channel]);
      factor[vector][lane] = static_cast<Real>(job.factor[first_channel + channel]);
      for (const bool flipped : {false, true}) {
        const int source = flipped ? kPixels - 1 - pixel : pixel;
        sources[flipped][vector][lane] =
            from_interleaved ? source * kChannels + channel : channel * kPixels + source;
      }
    }
  }

  WARPBOX_INLINE Vector<Real> apply(const Array<Vector<Real>, kChannels>& read, bool flipped,
                                    int vector) const {
    const LaneIndices<Real> source = sources[flipped][vector];
    const LaneIndices<Real> in_pair = source & (2 * kLanes<Real> - 1);
    Vector<Real> values =
        kChannels == 1 ? permute(read[0], source) : permute(read[0], read[1 % kChannels], in_pair);
    if constexpr (kChannels > 2) {
      values = source == in_pair ? values : permute(read[2], read[kChannels - 1], in_pair);
    }
    return normalize(values, offset[vector], factor[vector]);
  }

  LaneIndices<Real> sources[2][kChannels];
  Vector<Real> offset[kChannels], factor[kChannels];
};

// Rows [begin, end), counted through all images, of kChannels channels.
template <class Real, class To, int kChannels>
void normalize_rows(const FlipNormalize& job, int64_t first_channel, int64_t begin, int64_t end) {
  constexpr int kPixels = kLanes<Real>;
  const View<4> from = job.from;
  const MutableView<4> to = job.to;
  const bool from_interleaved = kChannels > 1 && is_interleaved(from);
  const bool to_interleaved = kChannels > 1 && is_interleaved(to);
  const Permutation<Real, kChannels> permutation(job, first_channel, from_interleaved,
                                                 to_interleaved);
  const int64_t height = from.size[2];
  const int64_t width = from.size[3];

  // A piece's last group overhangs it, to the left if flipped.
  constexpr int kPlane = kPiecePixels + 2 * kPixels;
  alignas(64) Real buffer[kChannels * kPlane] = {};
  const int pixel_step = from_interleaved ? kChannels : 1;
  const int vector_step = from_interleaved ? kPixels : kPlane;
  Real* piece = buffer + kPixels * pixel_step;

  for (int64_t line = begin; line < end; ++line) {
    const int64_t sample = line / height;
    const int64_t row = line % height;
    const bool flipped = job.hflip[sample];
    const View<3> image = from[sample];
    for (int64_t first = 0; first < width; first += kPiecePixels) {
      const int count = tile_extent(width, first, kPiecePixels);
      for (int channel = 0; channel < (from_interleaved ? 1 : kChannels); ++channel) {
        View<1> source = image[first_channel + channel][job.vflip[sample] ? height - 1 - row : row];
        if (from_interleaved) source.stride[0] = 1;
        read(source, (flipped ? width - first - count : first) * pixel_step, count * pixel_step,
             piece + channel * kPlane);
      }

      To* out = to.at<To>(sample, first_channel, row, first);
      for (int pixel = 0; pixel < count; pixel += kPixels) {
        const Real* group = piece + (flipped ? count - pixel - kPixels : pixel) * pixel_step;
        Array<Vector<Real>, kChannels> read;
        WARPBOX_UNROLL
        for (int v = 0; v < kChannels; ++v) read[v] = load(group + v * vector_step);
        WARPBOX_UNROLL
        for (int v = 0; v < kChannels; ++v) {
          const Vector<Real> values = permutation.apply(read, flipped, v);
          if (to_interleaved) {
            store_narrowed(out + pixel * kChannels + v * kPixels, values,
                           (count - pixel) * kChannels - v * kPixels);
          } else if (kChannels > 1 || to.stride[3] == 1) {
            store_narrowed(out + v * to.stride[1] + pixel, values, count - pixel);
          } else {
            for (int lane = 0; lane < min(kPixels, count - pixel); ++lane) {
              out[(pixel + lane) * to.stride[3]] = narrow<To>(values[lane]);
            }
          }
        }
      }
    }
  }
}

template <class Real, class To>
void normalize_all(Cpu cpu, const FlipNormalize& job) {
  const auto [samples, channels, height, width] = job.from.size;
  const bool together =
      channels <= kMostPermutedChannels && (is_interleaved(job.from) || is_interleaved(job.to));
  constexpr int64_t kElementsPerThread = 16384;
  const int64_t grain = kElementsPerThread / (channels * width);
  const int64_t count = channels;
  cpu.parallel_for(samples * height, grain, [&](int64_t begin, int64_t end) {
    if (together && count == 2) return normalize_rows<Real, To, 2>(job, 0, begin, end);
    if (together && count == 3) return normalize_rows<Real, To, 3>(job, 0, begin, end);
    if (together) return normalize_rows<Real, To, 4>(job, 0, begin, end);
    // A few rows at a time, so that interleaved ones stay in the cache from channel to channel.
    for (const int64_t step = max<int64_t>(2 * grain, 1); begin < end; begin += step) {
      for (int64_t channel = 0; channel < count; ++channel) {
        normalize_rows<Real, To, 1>(job, channel, begin, min(begin + step, end));
      }
    }
  });
}

}  // namespace

void run(Cpu cpu, const FlipNormalize& job) {
  visit_types(job, [&]<class From, class To>(From, To) {
    normalize_all<NormalizeReal<From, To>, To>(cpu, job);
  });
}

}  // namespace warpbox
