// Flips on the CPU. A vertical flip copies rows in the opposite order. A horizontal one reverses
// the pixels of each row with a SIMD byte shuffle (x86's pshufb), whose pattern is worked out once
// for the pixels' size. So one kernel serves every dtype and number of channels.
//
// Either flip reads in a zigzag, which a processor's own prefetcher does not follow. So each row
// asks for a later one by software prefetching, in the direction in which the rows advance.
#include <cstdint>

#include "core/cpu/byte_shuffle.h"
#include "core/cpu/simd.h"
#include "core/tiles.h"
#include "images/jobs.h"

namespace warpbox {
namespace {

constexpr int kVectorBytes = kLanes<uint8_t>;
constexpr int64_t kBytesPerThread = 65536;
constexpr int64_t kPrefetchBytes = 2048;

// On the way it prefetches the `count` bytes at `later`, from their end.
WARPBOX_INLINE void copy_bytes(const uint8_t* from, uint8_t* to, int64_t count,
                               const uint8_t* later = nullptr) {
  if (count < kVectorBytes) return store(to, load(from, count), count);
  // All but the first and the last store are aligned.
  store(to, load(from));
  auto done = static_cast<int64_t>(kVectorBytes - reinterpret_cast<uintptr_t>(to) % kVectorBytes);
  for (; done + kVectorBytes <= count; done += kVectorBytes) {
    if (later != nullptr) __builtin_prefetch(later + count - done);
    store(to + done, load(from + done));
  }
  if (done < count) store(to + count - kVectorBytes, load(from + count - kVectorBytes));
}

// Rows that are evenly spaced on both sides.
struct Rows {
  const uint8_t* from;
  uint8_t* to;
  int64_t count, bytes;
  int64_t from_pitch, to_pitch;

  WARPBOX_INLINE bool dense() const { return from_pitch == bytes && to_pitch == bytes; }
  WARPBOX_INLINE int64_t prefetch_distance() const {
    return ceil_div(kPrefetchBytes, bytes) * from_pitch;
  }
  WARPBOX_INLINE void advance(int64_t rows) {
    from += rows * from_pitch;
    to += rows * to_pitch;
    count -= rows;
  }
};

void copy_rows(Rows rows) {
  if (rows.dense()) return copy_bytes(rows.from, rows.to, rows.count * rows.bytes);
  const int64_t ahead = rows.prefetch_distance();
  for (; rows.count > 0; rows.advance(1)) {
    copy_bytes(rows.from, rows.to, rows.bytes, rows.from + ahead);
  }
}

void mirror_wide_pixels(Rows rows, int pixel_bytes) {
  for (; rows.count > 0; rows.advance(1)) {
    for (int64_t done = 0; done < rows.bytes; done += pixel_bytes) {
      copy_bytes(rows.from + rows.bytes - pixel_bytes - done, rows.to + done, pixel_bytes);
    }
  }
}

// Mirrors rows whose pixels fit in a vector and are made of whole Units. It reads a row from its
// end, a vector at a time, and writes it from its start. `body_` reverses the whole pixels in such
// a vector, and `tail_` the few at the row's start that are left over.
template <class Unit>
class Mirror {
 public:
  Mirror(int64_t row_bytes, int pixel_bytes)
      : step_(kVectorBytes / pixel_bytes * pixel_bytes),
        rest_(static_cast<int>(row_bytes < kVectorBytes
                                   ? row_bytes
                                   : row_bytes - round_up(row_bytes - kVectorBytes + 1, step_))),
        body_(mirroring(pixel_bytes, step_, kVectorBytes - step_)),
        tail_(mirroring(pixel_bytes, max(rest_, pixel_bytes), 0)) {}

  void operator()(Rows rows) const {
    const Mirror local = *this;  // which cannot alias the stores
    if (rows.dense() && rows.bytes < kVectorBytes) {
      const int64_t together = kVectorBytes / rows.bytes;
      for (; rows.count * rows.bytes >= kVectorBytes; rows.advance(together)) {
        store(rows.to, local.tail_(load(rows.from)));
      }
    }
    const int64_t ahead = rows.prefetch_distance();
    for (; rows.count > 0; rows.advance(1)) {
      // A store may write a few bytes too many, which the next one overwrites.
      const uint8_t* last_vector = rows.from + rows.bytes - kVectorBytes;
      int64_t done = 0;
      for (; done + kVectorBytes <= rows.bytes; done += local.step_) {
        __builtin_prefetch(rows.from + ahead + done);
        store(rows.to + done, local.body_(load(last_vector - done)));
      }
      if (local.rest_ == 0) continue;
      const int64_t room = rows.dense() ? rows.count * rows.bytes - done : local.rest_;
      store(rows.to + done, local.tail_(load(rows.from, rows.bytes)), room);
    }
  }

 private:
  // Mirrors each segment of `segment` bytes, reading from `skip` bytes on.
  static ByteShuffle<Unit> mirroring(int pixel_bytes, int segment, int skip) {
    uint8_t sources[kVectorBytes] = {};
    for (int start = 0, byte = 0; start + segment + skip <= kVectorBytes; start += segment) {
      for (int pixel = start + segment - pixel_bytes; pixel >= start; pixel -= pixel_bytes) {
        for (int part = 0; part < pixel_bytes; ++part) sources[byte++] = skip + pixel + part;
      }
    }
    return ByteShuffle<Unit>(load(sources));
  }

  int step_;
  int rest_;  // the bytes at the start of a row that whole steps leave
  ByteShuffle<Unit> body_, tail_;
};

template <class MirrorRows>
void flip(Cpu cpu, const Flip& job, const MirrorRows& mirror) {
  const auto [samples, planes, height, bytes] = job.from.size;
  cpu.parallel_for(
      samples * planes * height, kBytesPerThread / bytes, [&](int64_t begin, int64_t end) {
        const int64_t rows_per_plane = job.from.size[2];
        int64_t sample = begin / rows_per_plane / job.from.size[1];
        int64_t plane = begin / rows_per_plane % job.from.size[1];
        for (int64_t row = begin % rows_per_plane; begin < end; row = 0) {
          const bool chosen = job.chosen[sample];
          const bool upwards = chosen && job.reverse_rows;
          const Rows rows{
              job.from.at<uint8_t>(sample, plane, upwards ? rows_per_plane - 1 - row : row),
              job.to.at<uint8_t>(sample, plane, row),
              min(rows_per_plane - row, end - begin),
              job.from.size[3],
              upwards ? -job.from.stride[2] : job.from.stride[2],
              job.to.stride[2]};
          if (chosen && job.reverse_pixels) {
            mirror(rows);
          } else {
            copy_rows(rows);
          }
          begin += rows.count;
          if (++plane == job.from.size[1]) {
            plane = 0;
            ++sample;
          }
        }
      });
}

}  // namespace

void run(Cpu cpu, const Flip& job) {
  if (!job.reverse_pixels || job.pixel_bytes > kVectorBytes) {
    flip(cpu, job, [&](const Rows& rows) { mirror_wide_pixels(rows, job.pixel_bytes); });
  } else if (job.pixel_bytes % 4 == 0) {
    flip(cpu, job, Mirror<uint32_t>(job.from.size[3], job.pixel_bytes));
  } else {
    flip(cpu, job, Mirror<uint8_t>(job.from.size[3], job.pixel_bytes));
  }
}

}  // namespace warpbox
