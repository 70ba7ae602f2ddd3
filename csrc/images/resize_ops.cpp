// resize_normalize and letterbox.
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "bridge/checks.h"
#include "bridge/define.h"
#include "bridge/execute.h"
#include "images/formulas.h"
#include "images/normalization.h"
#include "images/operators.h"
#include "images/resize.h"

namespace warpbox {
namespace {

constexpr int kMostSide = ResizeOptions::kMostSide;

struct Rectangle {
  int64_t x, y, width, height;
};

struct Settings {
  Statistics statistics;
  Flips flips;
  double fill = 0;
  bool antialias = false;
  bool reverse_channels = false;
};

Rectangle whole(const Tensor& images) { return {0, 0, images.size(-1), images.size(-2)}; }

Placement placement_of(const Tensor& image, const Rectangle& crop, const Rectangle& place) {
  const View<3> view =
      view_of<3>(image).sliced(1, crop.y, crop.height).sliced(2, crop.x, crop.width);
  const auto side = [](int64_t length) { return static_cast<int>(length); };
  return {view.data,         view.stride[0], view.stride[1], view.stride[2],    side(crop.width),
          side(crop.height), side(place.x),  side(place.y),  side(place.width), side(place.height)};
}

// `like` is any of the images. A job takes a few channels, and cannot interleave them with others.
void resize_into(std::vector<Placement> placements, const Tensor& like, const Tensor& out,
                 const Tensor& maps, const Settings& settings) {
  const int64_t channels = out.size(-3);
  const bool staged = channels > Resize::kMostChannels && is_interleaved(view_of<4>(out));
  const Tensor to = staged ? allocate(out.sym_sizes(), out.scalar_type(), out) : out;
  // Integers stay as they are.
  const at::ScalarType units = out.is_floating_point() ? like.scalar_type() : at::kFloat;
  const DType source_dtype = view_of<3>(like).dtype;
  Resize job{{source_dtype,
              {},
              mutable_view_of<2>(maps),
              settings.flips.horizontal(),
              settings.flips.vertical(),
              settings.antialias,
              settings.reverse_channels},
             placements.data()};
  job.fill = settings.fill;
  for (int64_t done = 0; done < channels; done += Resize::kMostChannels) {
    const int count = tile_extent(channels, done, Resize::kMostChannels);
    const int64_t first = settings.reverse_channels ? channels - done - count : done;
    job.to = mutable_view_of<4>(to).sliced(1, first, count);
    for (int channel = 0; channel < count; ++channel) {
      job.offset[channel] = settings.statistics.offset(first + channel, units);
      job.factor[channel] = settings.statistics.factor(first + channel, units);
    }
    execute(out.device(), job);
    for (Placement& image : placements) {
      image.pixels = static_cast<const char*>(image.pixels) +
                     count * image.channel_stride * element_size(job.source_dtype);
    }
  }
  if (staged) out.copy_(to);
}

std::string item(const char* list, size_t index) {
  return std::string(list) + "[" + std::to_string(index) + "]";
}

const Tensor& first_of(const char* op, at::TensorList images) {
  TORCH_CHECK_VALUE(!images.empty(), OperatorName(op).says("images must not be empty"));
  return images[0];
}

void check_image(const Checks& checks, const char* name, const Tensor& image, const Tensor& first) {
  checks.placed(name, image);
  checks.rank(name, image, "[C, H, W]", 3);
  if (image.scalar_type() != first.scalar_type()) {
    checks.fail(name, c10::str("be ", dtype_name(first.scalar_type()), " like images[0]"),
                dtype_name(image.scalar_type()));
  }
  for (const c10::SymInt& side : image.sym_sizes()) {
    if (expect(side.sym_gt(0))) continue;
    checks.fail_value(name, "not be empty", c10::str("the shape ", image.sym_sizes()));
  }
}

void check_plain_pixels(const Checks& checks, const Tensor& first, const Settings& settings) {
  if (first.scalar_type() != at::kByte) {
    checks.fail("images", "be uint8 if dtype is", dtype_name(first.scalar_type()));
  }
  const auto [mean, std] = settings.statistics;
  if (std::ranges::count(mean, 0.0) + std::ranges::count(std, 1.0) <
      std::ssize(mean) + std::ssize(std)) {
    checks.fail_value("mean and std", "be 0 and 1 if dtype is uint8", c10::str(mean, " and ", std));
  }
}

// Checks the arguments that both operators have, and allocates the batch.
Tensor checked_batch(const Checks& checks, const char* schema, at::TensorList images,
                     c10::SymIntArrayRef size, const Settings& settings,
                     std::optional<at::ScalarType> requested, bool channels_last) {
  const Tensor& first = images[0];
  for (size_t index = 0; index < images.size(); ++index) {
    const Tensor& image = images[index];
    const std::string name = item("images", index);
    require_data(schema, 0, image);
    check_image(checks, name.c_str(), image, first);
    if (index == 0) settings.statistics.check(checks, name.c_str(), "[C, H, W]", image);
    checks.size(name.c_str(), image, "[C, H, W]", 0, first.sym_size(0));
    if (!image.is_meta()) check_resizable(checks, name.c_str(), image.size(1), image.size(2));
  }
  const auto fits = [](const c10::SymInt& side) { return expect(side.sym_gt(0)); };
  if (size.size() != 2 || !std::ranges::all_of(size, fits)) {
    checks.fail_value("size", "be (H, W), both positive", c10::str(size));
  }
  if (!first.is_meta()) check_resizable(checks, "size", size[0].expect_int(), size[1].expect_int());
  const c10::SymInt count = std::ssize(images);
  settings.flips.check(checks, count);
  // The schemas cannot have float32 as the default, which AOTInductor would pass as an integer.
  const at::ScalarType dtype = requested.value_or(at::kFloat);
  checks.one_dtype_of("dtype", dtype,
                      {at::kByte, at::kHalf, at::kBFloat16, at::kFloat, at::kDouble});
  if (dtype == at::kByte) check_plain_pixels(checks, first, settings);
  return allocate_images({count, first.sym_size(0), size[0], size[1]}, dtype, channels_last, first);
}

// Rectangle `index` of a list, or with no list all of `within`.
Rectangle rectangle_in(const Checks& checks, const char* name, at::OptionalSymIntArrayRef list,
                       size_t index, const Rectangle& within) {
  if (!list) return within;
  const at::IntArrayRef given = C10_AS_INTARRAYREF_SLOW(list->slice(4 * index, 4));
  const auto fits = [](int64_t start, int64_t length, int64_t side) {
    return start >= 0 && length > 0 && length <= side - start;
  };
  if (!fits(given[0], given[2], within.width) || !fits(given[1], given[3], within.height)) {
    checks.fail_value(name,
                      c10::str("hold for ", item("images", index),
                               " an (x, y, w, h) that is not empty and lies within a width of ",
                               within.width, " and a height of ", within.height),
                      c10::str(given));
  }
  return {given[0], given[1], given[2], given[3]};
}

constexpr const char* kResizeSchema =
    "resize_normalize(Tensor[] images, SymInt[] size, float[] mean, float[] std, "
    "SymInt[]? crops=None, SymInt[]? places=None, Tensor? hflip=None, Tensor? vflip=None, "
    "float fill=0.0, bool antialias=True, bool reverse_channels=False, ScalarType? dtype=None, "
    "bool channels_last=False) -> Tensor";

Tensor resize_normalize(at::TensorList images, c10::SymIntArrayRef size, at::ArrayRef<double> mean,
                        at::ArrayRef<double> std, at::OptionalSymIntArrayRef crops,
                        at::OptionalSymIntArrayRef places, const std::optional<Tensor>& hflip,
                        const std::optional<Tensor>& vflip, double fill, bool antialias,
                        bool reverse_channels, std::optional<at::ScalarType> dtype,
                        bool channels_last) {
  const Checks checks("resize_normalize", "images[0]", first_of("resize_normalize", images));
  const Settings settings{{mean, std}, {hflip, vflip}, fill, antialias, reverse_channels};
  for (const auto& [name, list] : {std::pair("crops", crops), std::pair("places", places)}) {
    if (!list || list->size() == 4 * images.size()) continue;
    checks.fail_value(name, c10::str("hold x, y, w and h for each of ", images.size(), " images"),
                      c10::str(list->size(), " numbers"));
  }
  Tensor out = checked_batch(checks, kResizeSchema, images, size, settings, dtype, channels_last);
  if (nothing_to_compute(out)) return out;

  std::vector<Placement> placements;
  placements.reserve(images.size());
  for (size_t index = 0; index < images.size(); ++index) {
    const Rectangle crop = rectangle_in(checks, "crops", crops, index, whole(images[index]));
    const Rectangle place = rectangle_in(checks, "places", places, index, whole(out));
    placements.push_back(placement_of(images[index], crop, place));
  }
  resize_into(std::move(placements), images[0], out, {}, settings);
  return out;
}

// The largest rectangle of the image's shape that fits. Whole numbers make its ties exact.
Rectangle fitted(const Rectangle& image, const Rectangle& canvas, bool center, bool upscale) {
  const bool fills_width = canvas.width * image.height <= canvas.height * image.width;
  const int64_t from = fills_width ? image.width : image.height;
  const int64_t room = fills_width ? canvas.width : canvas.height;
  const int64_t to = upscale ? room : std::min(room, from);
  const auto scaled = [&](int64_t side) {
    const int64_t floor = side * to / from;
    const bool rounds_up = 2 * (side * to % from) + floor % 2 > from;  // half to even
    return std::max<int64_t>(floor + (rounds_up ? 1 : 0), 1);
  };
  const int64_t width = scaled(image.width);
  const int64_t height = scaled(image.height);
  if (!center) return {0, 0, width, height};
  return {(canvas.width - width) / 2, (canvas.height - height) / 2, width, height};
}

constexpr const char* kLetterboxSchema =
    "letterbox(Tensor[] images, SymInt[] size, float[] mean, float[] std, bool center=True, "
    "bool upscale=True, Tensor? hflip=None, Tensor? vflip=None, float fill=0.0, "
    "bool antialias=True, bool reverse_channels=False, ScalarType? dtype=None, "
    "bool channels_last=False) -> (Tensor, Tensor)";

std::tuple<Tensor, Tensor> letterbox(at::TensorList images, c10::SymIntArrayRef size,
                                     at::ArrayRef<double> mean, at::ArrayRef<double> std,
                                     bool center, bool upscale, const std::optional<Tensor>& hflip,
                                     const std::optional<Tensor>& vflip, double fill,
                                     bool antialias, bool reverse_channels,
                                     std::optional<at::ScalarType> dtype, bool channels_last) {
  const Checks checks("letterbox", "images[0]", first_of("letterbox", images));
  const Settings settings{{mean, std}, {hflip, vflip}, fill, antialias, reverse_channels};
  const Tensor out =
      checked_batch(checks, kLetterboxSchema, images, size, settings, dtype, channels_last);
  const Tensor maps = allocate({std::ssize(images), 4}, at::kFloat, out);
  if (nothing_to_compute(out)) return {out, maps};

  std::vector<Placement> placements;
  placements.reserve(images.size());
  for (const Tensor& image : images) {
    placements.push_back(
        placement_of(image, whole(image), fitted(whole(image), whole(out), center, upscale)));
  }
  resize_into(std::move(placements), images[0], out, maps, settings);
  return {out, maps};
}

// The result looks as if it had a gradient, so a constant one would be silently wrong.
void refuse_gradients(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                      torch::jit::Stack* stack) {
  const c10::IValue& images = torch::jit::last(*stack, op.schema().arguments().size())[0];
  for (const c10::IValue& each : images.toListRef()) {
    const Tensor& image = each.toTensor();
    TORCH_CHECK_NOT_IMPLEMENTED(
        !(image.requires_grad() && at::GradMode::is_enabled()) && !image._fw_grad(0).defined(),
        OperatorName(op.schema().name().substr(std::size("warpbox:")).c_str())
            .says("images must not require a gradient, as there is none. Pass them detached, or to "
                  "learn through a resize use torch.nn.functional.interpolate"));
  }
  const at::AutoDispatchBelowADInplaceOrView guard;
  op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
}

}  // namespace

void check_resizable(const Checks& checks, const char* name, int64_t height, int64_t width) {
  if (std::max(height, width) <= kMostSide) return;
  checks.fail_value(name, c10::str("have sides of at most ", kMostSide, " pixels"),
                    c10::str("a height of ", height, " and a width of ", width));
}

void resize_pixels(const Tensor& from, const Tensor& to) {
  const Tensor image = from.permute({2, 0, 1});
  const Tensor out = to.permute({2, 0, 1});
  const double zero = 0;
  const double one = 1;
  resize_into({placement_of(image, whole(image), whole(out))}, image, out, {},
              {{at::ArrayRef(&zero, 1), at::ArrayRef(&one, 1)}, {}});
}

TORCH_LIBRARY_FRAGMENT(warpbox, library) {
  define<resize_normalize>(library, kResizeSchema);
  define<letterbox>(library, kLetterboxSchema);
}

TORCH_LIBRARY_IMPL(warpbox, Autograd, library) {
  for (const char* op : {"resize_normalize", "letterbox"}) {
    library.impl(op, torch::CppFunction::makeFromBoxedFunction<&refuse_gradients>());
  }
}

}  // namespace warpbox
