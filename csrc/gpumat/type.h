// What a pixel holds.
#pragma once

#include <c10/core/ScalarType.h>
#include <c10/macros/Export.h>

#include <cstdint>

namespace warpbox::gpumat {

struct C10_EXPORT Type {
  static constexpr int64_t kMostChannels = 128;

  // From a code of OpenCV 5, or one of OpenCV 4 that OpenCV 5 does not use.
  static Type from_code(int64_t code);
  // OpenCV 5's. Both throw if no mat can have this type.
  int64_t code() const;
  int64_t depth() const;

  int64_t element_bytes() const { return static_cast<int64_t>(c10::elementSize(dtype)); }
  int64_t pixel_bytes() const { return channels * element_bytes(); }
  bool operator==(const Type& other) const {
    return dtype == other.dtype && channels == other.channels;
  }

  c10::ScalarType dtype = c10::kByte;
  int64_t channels = 1;
};

}  // namespace warpbox::gpumat
