// torch.classes.warpbox.*, for the typed layer in warpbox.gpumat. Addresses travel as integers.
#include <torch/custom_class.h>
#include <torch/library.h>

#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "gpumat/claim.h"
#include "gpumat/dlpack.h"
#include "gpumat/gpumat.h"
#include "gpumat/pixels.h"

namespace warpbox::gpumat {
namespace {

// Adds the reference count that torch::class_ needs to a plain value.
template <class T>
struct Held : torch::CustomClassHolder, T {  // NOLINT(misc-multiple-inheritance)
  explicit Held(T value) : T(std::move(value)) {}
};
template <class T>
using Handle = c10::intrusive_ptr<Held<T>>;
using Sizes = const std::vector<int64_t>&;
using MaybeStream = const std::optional<Handle<Stream>>&;

template <class T>
Handle<T> hold(T value) {
  return c10::make_intrusive<Held<T>>(std::move(value));
}

OptionalStream on(MaybeStream stream) {
  return stream ? OptionalStream(static_cast<const Stream&>(**stream)) : std::nullopt;
}

void* pointer(int64_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// A parameter of type T: what Python sends for it, how that becomes a T, and the mat that it uses.
template <class T>
struct Parameter {
  using Sent = const std::remove_cvref_t<T>&;
  static std::remove_cvref_t<T> received(Sent value) { return value; }
  static Claim::Use use(Sent /*value*/) { return {}; }
};
template <class T>
  requires std::is_same_v<const std::remove_reference_t<T>, const GpuMat>
struct Parameter<T> {
  using Sent = const Handle<GpuMat>&;
  static T received(Sent mat) { return *mat; }
  static Claim::Use use(Sent mat) { return {mat.get(), /*writes=*/std::is_same_v<T, GpuMat&>}; }
};
template <>
struct Parameter<const OptionalStream&> {
  using Sent = MaybeStream;
  static OptionalStream received(Sent stream) { return on(stream); }
  static Claim::Use use(Sent /*stream*/) { return {}; }
};

// Makes a function of mats a method. It claims them first: for writing, unless they are const.
template <class Result, class... Types>
auto claiming(Result (*function)(Types...)) {
  return [function](typename Parameter<Types>::Sent... sent) {
    const Claim claim{Parameter<Types>::use(sent)...};
    if constexpr (std::is_same_v<Result, GpuMat>) {
      return hold(function(Parameter<Types>::received(sent)...));
    } else {
      return function(Parameter<Types>::received(sent)...);
    }
  };
}

using Source = const GpuMat&;
using Target = GpuMat&;
using On = const OptionalStream&;

void bind_streams(torch::Library& library) {
  auto event = library.class_<Held<Event>>("Event");
  library.class_<Held<Stream>>("Stream")
      .def_static("create", [](OptionalDevice device) { return hold(Stream(device)); })
      .def_static("current", [](OptionalDevice device) { return hold(Stream::current(device)); })
      .def_static("wrap", [](int64_t handle,
                             OptionalDevice device) { return hold(Stream::wrap(handle, device)); })
      .def("handle",
           [](const Handle<Stream>& self) { return static_cast<int64_t>(self->handle()); })
      .def("wait_for_completion", [](const Handle<Stream>& self) { self->wait_for_completion(); })
      .def("is_complete", [](const Handle<Stream>& self) { return self->is_complete(); })
      .def("wait",
           [](const Handle<Stream>& self, const Handle<Event>& other) { self->wait(*other); });
  event.def_static("create", [](bool timed) { return hold(Event(timed)); })
      .def("record",
           [](const Handle<Event>& self, MaybeStream stream) {
             self->record(stream ? *on(stream) : Stream::current());
           })
      .def("wait_for_completion", [](const Handle<Event>& self) { self->wait_for_completion(); })
      .def("is_complete", [](const Handle<Event>& self) { return self->is_complete(); })
      .def("milliseconds_until", [](const Handle<Event>& self, const Handle<Event>& end) {
        return Event::elapsed_milliseconds(*self, *end);
      });
}

void bind_creation(torch::class_<Held<GpuMat>>& mat) {
  mat.def_static("device_count", [] { return device_count(); })
      .def_static("set_device", [](c10::Device device) { set_device(device); })
      .def_static("default_device", [] { return resolve_device(); })
      .def_static(
          "prepare_dlpack",
          [](int64_t address, bool versioned) { prepare_dlpack(pointer(address), versioned); })
      .def_static(
          "checked_pitch",
          [](Sizes sizes, Sizes strides) { return checked_pitch("as_gpumat", sizes, strides); })
      .def_static("empty", [](OptionalDevice device) { return hold(GpuMat(device)); })
      .def_static("from_tensor",
                  [](const Tensor& tensor) { return hold(GpuMat::from_tensor(tensor)); })
      .def_static(
          "from_memory", [](int64_t rows, int64_t cols, int64_t type, int64_t address, int64_t step,
                            OptionalDevice device, const std::optional<Tensor>& owner) {
            return hold(GpuMat::from_memory(rows, cols, Type::from_code(type), pointer(address),
                                            step, device,
                                            std::make_shared<Tensor>(owner.value_or(Tensor()))));
          });
}

void bind_methods(torch::class_<Held<GpuMat>>& mat) {
  const auto method = [&](const char* name, auto function) { mat.def(name, claiming(+function)); };

  method("to_tensor", [](Source self) { return self.to_tensor(); });
  method("size", [](Source self) { return std::tuple(self.cols(), self.rows()); });
  method("type", [](Source self) { return self.type().code(); });
  method("depth", [](Source self) { return self.type().depth(); });
  method("channels", [](Source self) { return self.type().channels; });
  method("step", [](Source self) { return self.step(); });
  method("address", [](Source self) { return reinterpret_cast<int64_t>(self.data()); });
  method("is_continuous", [](Source self) { return self.is_continuous(); });
  method("device", [](Source self) { return self.device(); });
  // A width or height of None is the mat's own.
  method("region", [](Source self, int64_t x, int64_t y, std::optional<int64_t> width,
                      std::optional<int64_t> height) {
    return self.region({x, y, width.value_or(self.cols()), height.value_or(self.rows())});
  });
  method("reshape",
         [](Source self, int64_t channels, int64_t rows) { return self.reshape(channels, rows); });
  method("create", [](Target self, int64_t rows, int64_t cols, int64_t type) {
    self.create(rows, cols, Type::from_code(type));
  });
  method("release", [](Target self) { self.release(); });

  method("upload", [](Target self, const Tensor& host, On stream) { self.upload(host, stream); });
  method("download", [](Source self, On stream) { return self.download(stream); });
  method("download_into",
         [](Source self, const Tensor& host, On stream) { self.download(host, stream); });
  method("clone", [](Source self) { return self.clone(); });
  method("copy_to",
         [](Source self, Target dst, Source mask, On stream) { self.copy_to(dst, mask, stream); });
  method("set_to", [](Target self, const std::vector<double>& scalar, Source mask, On stream) {
    self.set_to(scalar, mask, stream);
  });
  method("convert_to",
         [](Source self, Target dst, int64_t type, double alpha, double beta, On stream) {
           const Type wanted = type < 0 ? self.type() : Type::from_code(type);
           self.convert_to(dst, wanted.dtype, alpha, beta, stream);
         });

  method("flip", flip);
  method("resize", resize);
  method("cvt_color", cvt_color);
  method("copy_make_border", [](Source src, Target dst, int64_t top, int64_t bottom, int64_t left,
                                int64_t right, const std::vector<double>& value, On stream) {
    copy_make_border(src, dst, {top, bottom, left, right}, value, stream);
  });
  method("scale", [](Source src, Target dst, double factor, double bias, bool bias_after_scale,
                     const std::string& activation, double negative_slope,
                     std::optional<int64_t> type, On stream) {
    const auto dtype = type ? std::optional(Type::from_code(*type).dtype) : std::nullopt;
    scale(src, dst, {factor, bias, bias_after_scale, activation, negative_slope, dtype}, stream);
  });
  method("box_iou", [](Source boxes1, Target dst, Source boxes2, const std::string& fmt,
                       const std::string& kind, bool aligned, double eps, On stream) {
    box_iou(boxes1, boxes2, dst, {fmt, kind, aligned, eps}, stream);
  });
  method("flex_conv", [](Source features, Target dst, Source positions, Source neighbors,
                         Source theta, Source bias, bool transposed, On stream) {
    const auto convolve = transposed ? flex_conv_transpose : flex_conv;
    convolve({features, positions, neighbors, theta, bias}, dst, stream);
  });
  method("non_local_means",
         [](Source src, Target dst, double h, int64_t search, int64_t block, int64_t border,
            On stream) { non_local_means(src, dst, h, {search, block}, border, stream); });
  method("fast_nl_means", [](Source src, Target dst, double h, int64_t search, int64_t block,
                             On stream) { fast_nl_means(src, dst, h, {search, block}, stream); });
  method("fast_nl_means_colored",
         [](Source src, Target dst, double h, double h_color, int64_t search, int64_t block,
            On stream) { fast_nl_means_colored(src, dst, h, h_color, {search, block}, stream); });
}

void bind_pool(torch::Library& library) {
  library.class_<Held<BufferPool>>("BufferPool")
      .def_static("set_usage", [](bool in_use) { set_buffer_pool_usage(in_use); })
      .def_static("set_config", [](OptionalDevice device, int64_t size,
                                   int64_t count) { set_buffer_pool_config(device, size, count); })
      .def_static("create", [](const Handle<Stream>& stream) { return hold(BufferPool(*stream)); })
      .def("get_buffer",
           [](const Handle<BufferPool>& self, int64_t rows, int64_t cols, int64_t type) {
             return hold(self->get_buffer(rows, cols, Type::from_code(type)));
           });
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(warpbox, library) {
  bind_streams(library);
  auto mat = library.class_<Held<GpuMat>>("GpuMat");
  bind_creation(mat);
  bind_methods(mat);
  bind_pool(library);
}

}  // namespace warpbox::gpumat
