// torch.classes.warpbox.*, for the typed layer in warpbox.gpumat. Addresses travel as integers.
#include <ATen/dlpack.h>
#include <torch/custom_class.h>
#include <torch/library.h>

#include <algorithm>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "gpumat/errors.h"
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
using Mat = const Handle<GpuMat>&;
using MaybeMat = const std::optional<Handle<GpuMat>>&;
using MaybeStream = const std::optional<Handle<Stream>>&;
using Sizes = const std::vector<int64_t>&;

template <class T>
Handle<T> hold(T value) {
  return c10::make_intrusive<Held<T>>(std::move(value));
}

OptionalStream on(MaybeStream stream) {
  return stream ? OptionalStream(static_cast<const Stream&>(**stream)) : std::nullopt;
}
GpuMat copy_of(Mat mat) { return static_cast<const GpuMat&>(*mat); }
GpuMat mask_of(MaybeMat mask) { return mask ? copy_of(*mask) : GpuMat(); }

template <class T = void>
T* pointer(int64_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// PyTorch ends the process on negative strides, and ignores the read-only flag.
void check_dlpack(int64_t address, bool versioned) {
  constexpr const char* kOp = "as_gpumat";
  if (versioned) {
    const auto* managed = pointer<DLManagedTensorVersioned>(address);
    require(managed->version.major == DLPACK_MAJOR_VERSION, kOp, "the array must come as DLPack ",
            DLPACK_MAJOR_VERSION, ", but got version ", managed->version.major);
    require((managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) == 0, kOp,
            "the array must be writable, but got a read-only one");
  }
  const DLTensor& array = versioned ? pointer<DLManagedTensorVersioned>(address)->dl_tensor
                                    : pointer<DLManagedTensor>(address)->dl_tensor;
  if (array.strides == nullptr) return;
  const at::IntArrayRef strides(array.strides, array.ndim);
  checked_pitch(kOp, at::IntArrayRef(array.shape, array.ndim), strides);
  require(std::ranges::all_of(strides, [](int64_t stride) { return stride >= 0; }), kOp,
          "strides must not be negative, but got ", strides);
}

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
             self->record(on(stream).value_or(Stream::current()));
           })
      .def("wait_for_completion", [](const Handle<Event>& self) { self->wait_for_completion(); })
      .def("is_complete", [](const Handle<Event>& self) { return self->is_complete(); })
      .def("milliseconds_until", [](const Handle<Event>& self, const Handle<Event>& end) {
        return Event::elapsed_milliseconds(*self, *end);
      });
}

void bind_header(torch::class_<Held<GpuMat>>& mat) {
  mat.def_static("device_count", [] { return device_count(); })
      .def_static("set_device", [](c10::Device device) { set_device(device); })
      .def_static("default_device", [] { return resolve_device(); })
      .def_static("check_dlpack",
                  [](int64_t address, bool versioned) { check_dlpack(address, versioned); })
      .def_static(
          "checked_pitch",
          [](Sizes sizes, Sizes strides) { return checked_pitch("as_gpumat", sizes, strides); })
      .def_static("empty", [](OptionalDevice device) { return hold(GpuMat(device)); })
      .def_static("from_tensor",
                  [](const Tensor& tensor) { return hold(GpuMat::from_tensor(tensor)); })
      .def_static("from_memory",
                  [](int64_t rows, int64_t cols, int64_t type, int64_t address, int64_t step,
                     OptionalDevice device, const std::optional<Tensor>& owner) {
                    return hold(GpuMat::from_memory(
                        rows, cols, Type::from_code(type), pointer(address), step, device,
                        std::make_shared<Tensor>(owner.value_or(Tensor()))));
                  })
      .def("to_tensor", [](Mat self) { return self->to_tensor(); })
      .def("size", [](Mat self) { return std::tuple(self->cols(), self->rows()); })
      .def("type", [](Mat self) { return self->type().code(); })
      .def("step", [](Mat self) { return self->step(); })
      .def("address", [](Mat self) { return reinterpret_cast<int64_t>(self->data()); })
      .def("is_continuous", [](Mat self) { return self->is_continuous(); })
      .def("device", [](Mat self) { return self->device(); })
      .def("region", [](Mat self, int64_t x, int64_t y, int64_t width,
                        int64_t height) { return hold(self->region({x, y, width, height})); })
      .def("reshape", [](Mat self, int64_t channels,
                         int64_t rows) { return hold(self->reshape(channels, rows)); })
      .def("create", [](Mat self, int64_t rows, int64_t cols,
                        int64_t type) { self->create(rows, cols, Type::from_code(type)); })
      .def("release", [](Mat self) { self->release(); });
}

void bind_copies(torch::class_<Held<GpuMat>>& mat) {
  mat.def("upload",
          [](Mat self, const Tensor& host, MaybeStream stream) { self->upload(host, on(stream)); })
      .def("download", [](Mat self, MaybeStream stream) { return self->download(on(stream)); })
      .def("download_into", [](Mat self, const Tensor& host,
                               MaybeStream stream) { self->download(host, on(stream)); })
      .def("clone", [](Mat self) { return hold(self->clone()); })
      .def("copy_to", [](Mat self, Mat dst, MaybeMat mask,
                         MaybeStream stream) { self->copy_to(*dst, mask_of(mask), on(stream)); })
      .def("set_to", [](Mat self, const std::vector<double>& scalar, MaybeMat mask,
                        MaybeStream stream) { self->set_to(scalar, mask_of(mask), on(stream)); })
      .def("convert_to",
           [](Mat self, Mat dst, int64_t type, double alpha, double beta, MaybeStream stream) {
             self->convert_to(*dst, (type < 0 ? self->type() : Type::from_code(type)).dtype, alpha,
                              beta, on(stream));
           });
}

void bind_operators(torch::class_<Held<GpuMat>>& mat) {
  mat.def("flip", [](Mat src, Mat dst, int64_t code,
                     MaybeStream stream) { flip(*src, *dst, code, on(stream)); })
      .def("scale",
           [](Mat src, Mat dst, double factor, double bias, bool bias_after_scale,
              std::string activation, double negative_slope, std::optional<int64_t> type,
              MaybeStream stream) {
             const auto dtype = type ? std::optional(Type::from_code(*type).dtype) : std::nullopt;
             scale(*src, *dst,
                   {factor, bias, bias_after_scale, std::move(activation), negative_slope, dtype},
                   on(stream));
           })
      .def("box_iou",
           [](Mat boxes1, Mat dst, Mat boxes2, std::string fmt, std::string kind, bool aligned,
              double eps, MaybeStream stream) {
             box_iou(*boxes1, *boxes2, *dst, {std::move(fmt), std::move(kind), aligned, eps},
                     on(stream));
           })
      .def("flex_conv",
           [](Mat features, Mat dst, Mat positions, Mat neighbors, Mat theta, Mat bias,
              bool transposed, MaybeStream stream) {
             (transposed ? flex_conv_transpose : flex_conv)(
                 {copy_of(features), copy_of(positions), copy_of(neighbors), copy_of(theta),
                  copy_of(bias)},
                 *dst, on(stream));
           })
      .def("non_local_means",
           [](Mat src, Mat dst, double h, int64_t search, int64_t block, int64_t border,
              MaybeStream stream) {
             non_local_means(*src, *dst, h, {search, block}, border, on(stream));
           })
      .def("fast_nl_means",
           [](Mat src, Mat dst, double h, int64_t search, int64_t block, MaybeStream stream) {
             fast_nl_means(*src, *dst, h, {search, block}, on(stream));
           })
      .def("fast_nl_means_colored", [](Mat src, Mat dst, double h, double h_color, int64_t search,
                                       int64_t block, MaybeStream stream) {
        fast_nl_means_colored(*src, *dst, h, h_color, {search, block}, on(stream));
      });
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
  bind_header(mat);
  bind_copies(mat);
  bind_operators(mat);
  bind_pool(library);
}

}  // namespace warpbox::gpumat
