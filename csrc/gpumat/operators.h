// The operators on mats. GpuMat tells the rules for `dst`.
#pragma once

#include <c10/macros/Export.h>

#include <cstdint>
#include <optional>
#include <string>

#include "gpumat/mat.h"

namespace warpbox::gpumat {

// A `flip_code` of 0 flips top to bottom, a positive one left to right, and a negative one both.
C10_EXPORT void flip(const GpuMat& src, GpuMat& dst, int64_t flip_code,
                     const OptionalStream& stream = {});

// Bilinear, as OpenCV's INTER_LINEAR.
C10_EXPORT void resize(const GpuMat& src, GpuMat& dst, int64_t rows, int64_t cols,
                       const OptionalStream& stream = {});

// `code` is one of OpenCV's first twelve, which convert between BGR, RGB, BGRA, RGBA and grey.
C10_EXPORT void cvt_color(const GpuMat& src, GpuMat& dst, int64_t code,
                          const OptionalStream& stream = {});

struct Margins {
  int64_t top, bottom, left, right;
};
// Surrounds a mat with a constant. Channels that `value` leaves out are set to 0.
C10_EXPORT void copy_make_border(const GpuMat& src, GpuMat& dst, Margins margins,
                                 c10::ArrayRef<double> value, const OptionalStream& stream = {});

// These have the meanings of the tensor operators' arguments.
struct ScaleArguments {
  double scale = 1;
  double bias = 0;
  bool bias_after_scale = true;
  std::string activation = "none";
  double negative_slope = 0.01;
  std::optional<c10::ScalarType> dtype = std::nullopt;
};
C10_EXPORT void scale(const GpuMat& src, GpuMat& dst, const ScaleArguments& arguments,
                      const OptionalStream& stream = {});

struct IouArguments {
  std::string fmt = "xyxy";
  std::string kind = "iou";
  bool aligned = false;
  double eps = 0;
};
// A box to a row. The result is N x M, or N x 1 if `aligned`.
C10_EXPORT void box_iou(const GpuMat& boxes1, const GpuMat& boxes2, GpuMat& dst,
                        const IouArguments& arguments = {}, const OptionalStream& stream = {});

// A point to a row. Both give N x Dout.
struct FlexArguments {
  GpuMat features;   // N x Din
  GpuMat positions;  // N x Dp
  GpuMat neighbors;  // N x K, int32
  GpuMat theta;      // (Dp * Din) x Dout
  GpuMat bias;       // Din x Dout
};
C10_EXPORT void flex_conv(const FlexArguments& arguments, GpuMat& dst,
                          const OptionalStream& stream = {});
C10_EXPORT void flex_conv_transpose(const FlexArguments& arguments, GpuMat& dst,
                                    const OptionalStream& stream = {});

// The denoisers take uint8 images of 1 to 3 channels. Even sizes round up, and an `h` of 0 copies.
struct Windows {
  int64_t search_window = 21;
  int64_t block_size = 7;
};
// Also weighs by distance. `border_mode` is one of OpenCV's, 0 to 4.
C10_EXPORT void non_local_means(const GpuMat& src, GpuMat& dst, double h, Windows windows = {},
                                int64_t border_mode = 4, const OptionalStream& stream = {});
C10_EXPORT void fast_nl_means(const GpuMat& src, GpuMat& dst, double h, Windows windows = {},
                              const OptionalStream& stream = {});
// For BGR. Lightness and colour are denoised apart, in Lab.
C10_EXPORT void fast_nl_means_colored(const GpuMat& src, GpuMat& dst, double h_luminance,
                                      double h_color, Windows windows = {},
                                      const OptionalStream& stream = {});

}  // namespace warpbox::gpumat
