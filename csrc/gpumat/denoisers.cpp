// The three non-local-means denoisers.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "adapter/execute.h"
#include "denoise/jobs.h"
#include "gpumat/call.h"
#include "gpumat/errors.h"
#include "gpumat/operators.h"

namespace warpbox::gpumat {
namespace {

int radius_of(const char* op, const char* name, int64_t size, int most_radius) {
  require(size >= 1 && size / 2 <= most_radius, op, name, " must be 1 to ", 2 * most_radius + 1,
          ", but got ", size);
  return static_cast<int>(size / 2);
}

// A checked job that lacks only its images.
NonLocalMeans plan(const char* op, double h, int64_t channels, Windows windows) {
  require(h >= 0 && std::isfinite(h), op, "a strength h must be finite and not negative, but got ",
          h);
  NonLocalMeans job{};
  job.search_radius =
      radius_of(op, "search_window", windows.search_window, NonLocalMeans::kMostSearchRadius);
  job.block_radius =
      radius_of(op, "block_size", windows.block_size, NonLocalMeans::kMostBlockRadius);
  job.border = Border::kReflect101;
  // With only itself in its window, a pixel is copied.
  if (h == 0) job.search_radius = job.block_radius = 0;
  const double side = 2 * job.block_radius + 1;
  // At this steepness, a difference of 1 already leaves no weight.
  constexpr double kSteepest = 1000;
  job.per_difference = static_cast<float>(-std::min(
      kSteepest, std::numbers::log2e / (h * h * static_cast<double>(channels) * side * side)));
  return job;
}

void denoise(NonLocalMeans job, const Tensor& from, const Tensor& to) {
  job.from = view_of<3>(from);
  job.to = mutable_view_of<3>(to);
  execute(to.device(), job);
}

void denoise_mat(const char* op, const NonLocalMeans& job, const GpuMat& src, GpuMat& dst,
                 const OptionalStream& stream) {
  Call call(op, src.device(), stream);
  const Tensor from = call.read("src", src);
  const Format format = Format::of(from);
  require(format.type.dtype == at::kByte && format.type.channels <= NonLocalMeans::kMostChannels,
          op, "src must be uint8 with 1 to 3 channels, but got ", format);
  call.write(dst, format, [&](const Tensor& out) { denoise(job, from, out); });
  call.finish();
}

}  // namespace

void non_local_means(const GpuMat& src, GpuMat& dst, double h, Windows windows, int64_t border_mode,
                     const OptionalStream& stream) {
  constexpr const char* kOp = "nonLocalMeans";
  require(
      border_mode >= 0 && border_mode <= static_cast<int>(Border::kReflect101), kOp,
      "borderMode must be BORDER_CONSTANT, _REPLICATE, _REFLECT, _WRAP or _REFLECT_101, but got ",
      border_mode);
  NonLocalMeans job = plan(kOp, h, src.type().channels, windows);
  job.border = static_cast<Border>(border_mode);
  const auto side = static_cast<float>(2 * job.search_radius + 1);
  job.per_distance = -std::numbers::log2e_v<float> / (side * side);
  denoise_mat(kOp, job, src, dst, stream);
}

void fast_nl_means(const GpuMat& src, GpuMat& dst, double h, Windows windows,
                   const OptionalStream& stream) {
  constexpr const char* kOp = "fastNlMeansDenoising";
  denoise_mat(kOp, plan(kOp, h, src.type().channels, windows), src, dst, stream);
}

void fast_nl_means_colored(const GpuMat& src, GpuMat& dst, double h_luminance, double h_color,
                           Windows windows, const OptionalStream& stream) {
  constexpr const char* kOp = "fastNlMeansDenoisingColored";
  const NonLocalMeans lightness = plan(kOp, h_luminance, 1, windows);
  const NonLocalMeans colour = plan(kOp, h_color, 2, windows);
  Call call(kOp, src.device(), stream);
  const Tensor from = call.read("src", src);
  const Format format = Format::of(from);
  require(format.type == Type{at::kByte, 3}, kOp, "src must be uint8 with 3 channels, but got ",
          format);
  call.write(dst, format, [&](const Tensor& out) {
    // 8-bit Lab cannot hold every colour, so even the way there and back would change the image.
    if (h_luminance == 0 && h_color == 0) return copy_pixels(from, out);
    const Tensor planes =
        allocate({2, 3, format.rows, format.cols}, at::kByte, from).permute({0, 2, 3, 1});
    const Tensor noisy = planes[0];
    const Tensor clean = planes[1];
    execute(out.device(), ConvertLab{view_of<3>(from), mutable_view_of<3>(noisy), /*to_lab=*/true});
    denoise(lightness, noisy.narrow(2, 0, 1), clean.narrow(2, 0, 1));
    denoise(colour, noisy.narrow(2, 1, 2), clean.narrow(2, 1, 2));
    execute(out.device(), ConvertLab{view_of<3>(clean), mutable_view_of<3>(out), /*to_lab=*/false});
  });
  call.finish();
}

}  // namespace warpbox::gpumat
