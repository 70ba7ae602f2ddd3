// cvtColor on the CPU. A change of channels is one shuffle of the bytes of as many pixels as fit in
// a vector. For grey, permutations first take the channels apart.
#include <cstdint>
#include <type_traits>

#include "core/cpu/byte_shuffle.h"
#include "core/cpu/convert.h"
#include "core/tiles.h"
#include "images/color.h"

namespace warpbox {
namespace {

template <class Stored>
void rearrange_rows(const ConvertColor& job, int64_t begin, int64_t end) {
  constexpr int kBytes = sizeof(Stored);
  const int64_t from_bytes = job.from.size[2] * kBytes;
  const int64_t to_bytes = job.to.size[2] * kBytes;
  const int64_t pixels = kLanes<uint8_t> / max(from_bytes, to_bytes);
  const int64_t margin = ceil_div<int64_t>(kLanes<uint8_t>, min(from_bytes, to_bytes));
  Bytes sources{};
  Vector<Stored> new_alpha{};
  for (int byte = 0; byte < pixels * to_bytes; ++byte) {
    const int source = job.source_of(static_cast<int>(byte % to_bytes / kBytes));
    sources[byte] = byte / to_bytes * from_bytes + int64_t{max(source, 0)} * kBytes + byte % kBytes;
    if (source < 0) new_alpha[byte / kBytes] = kOpaque<Stored>;
  }
  const ByteShuffle<uint8_t> shuffle(sources);
  const auto copied = reinterpret_cast<Bytes>(new_alpha == 0);
  const auto alpha = reinterpret_cast<Bytes>(new_alpha);

  const int64_t width = job.from.size[1];
  for (int64_t row = begin; row < end; ++row) {
    const auto* from = reinterpret_cast<const uint8_t*>(job.from.at<Stored>(row));
    auto* to = reinterpret_cast<uint8_t*>(job.to.at<Stored>(row));
    const auto convert = [&](int64_t x, int64_t readable, int64_t writable) WARPBOX_INLINE_LAMBDA {
      const Bytes read = load(from + x * from_bytes, readable);
      store(to + x * to_bytes, (shuffle(read) & copied) | alpha, writable);
    };
    // What a store writes beyond its pixels, the next one overwrites.
    int64_t x = 0;
    for (; x + margin <= width; x += pixels) convert(x, kLanes<uint8_t>, kLanes<uint8_t>);
    for (; x < width; x += pixels) convert(x, (width - x) * from_bytes, (width - x) * to_bytes);
  }
}

// One shuffle gives each pixel a lane of 32 bits, with blue lowest.
void grey_rows_of_bytes(const ConvertColor& job, int64_t begin, int64_t end) {
  constexpr int kPixels = kLanes<float>;
  const int64_t channels = job.from.size[2];
  Bytes sources{};
  for (int byte = 0; byte < kLanes<uint8_t>; ++byte) {
    sources[byte] = byte / 4 * channels + job.source_of(min(byte % 4, 2));
  }
  const ByteShuffle<uint8_t> spread(sources);

  const int64_t width = job.from.size[1];
  for (int64_t row = begin; row < end; ++row) {
    const uint8_t* from = job.from.at<uint8_t>(row);
    uint8_t* to = job.to.at<uint8_t>(row);
    const auto convert = [&](int64_t x, int64_t readable, int64_t count) WARPBOX_INLINE_LAMBDA {
      const auto pixels =
          reinterpret_cast<Vector<int32_t>>(spread(load(from + x * channels, readable)));
      const auto channel = [&](int index) WARPBOX_INLINE_LAMBDA {
        return __builtin_convertvector(pixels >> 8 * index & 0xFF, Vector<float>);
      };
      store_narrowed(to + x, luma<uint8_t>(channel(0), channel(1), channel(2)), count);
    };
    int64_t x = 0;
    for (; (width - x) * channels >= kLanes<uint8_t>; x += kPixels)
      convert(x, kLanes<uint8_t>, kPixels);
    for (; x < width; x += kPixels) convert(x, (width - x) * channels, width - x);
  }
}

template <class Stored, int kChannels>
void grey_rows(const ConvertColor& job, int64_t begin, int64_t end) {
  using V = Vector<float>;
  constexpr int kPixels = kLanes<float>;
  const int64_t width = job.from.size[1];
  const bool is_rgb = job.swap_red_and_blue;
  for (int64_t row = begin; row < end; ++row) {
    const Stored* from = job.from.at<Stored>(row);
    Stored* to = job.to.at<Stored>(row);
    const auto convert = [&](int64_t x, int64_t count) WARPBOX_INLINE_LAMBDA {
      Array<V, kChannels> read;
      WARPBOX_UNROLL
      for (int64_t v = 0; v < kChannels; ++v) {
        read[v] = load_widened<float>(from + x * kChannels + v * kPixels,
                                      count * kChannels - v * kPixels);
      }
      Array<V, 3> colours;
      WARPBOX_UNROLL
      for (int c = 0; c < 3; ++c) {
        const auto source = lane_numbers<float>() * kChannels + c;
        const auto in_pair = source & (2 * kPixels - 1);
        colours[c] = source == in_pair ? permute(read[0], read[1], in_pair)
                                       : permute(read[2], read[kChannels - 1], in_pair);
      }
      store_narrowed(to + x,
                     is_rgb ? luma<Stored>(colours[2], colours[1], colours[0])
                            : luma<Stored>(colours[0], colours[1], colours[2]),
                     count);
    };
    int64_t x = 0;
    for (; x + kPixels <= width; x += kPixels) convert(x, kPixels);
    if (x < width) convert(x, width - x);
  }
}

}  // namespace

void run(Cpu cpu, const ConvertColor& job) {
  constexpr int64_t kPixelsPerThread = 1 << 15;
  const int64_t grain = kPixelsPerThread / job.to.size[1];
  visit_color_type(job, [&]<class Stored>(Stored) {
    cpu.parallel_for(job.to.size[0], grain, [&](int64_t begin, int64_t end) {
      if (job.to.size[2] > 1) return rearrange_rows<Stored>(job, begin, end);
      if constexpr (std::is_same_v<Stored, uint8_t>) {
        grey_rows_of_bytes(job, begin, end);
      } else {
        (job.from.size[2] == 3 ? grey_rows<Stored, 3> : grey_rows<Stored, 4>)(job, begin, end);
      }
    });
  });
}

}  // namespace warpbox
