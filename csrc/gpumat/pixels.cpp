#include "gpumat/pixels.h"

#include <c10/core/InferenceMode.h>

#include "bridge/checks.h"
#include "core/math.h"
#include "core/tiles.h"
#include "gpumat/errors.h"

namespace warpbox::gpumat {

Format Format::of(const Tensor& tensor) {
  return {tensor.size(0),
          tensor.size(1),
          {tensor.scalar_type(), tensor.dim() == 3 ? tensor.size(2) : 1}};
}

void Format::check(const char* op) const {
  type.depth();
  // Far beyond any memory, and far from overflow.
  constexpr double kMostBytes = 0x1p56;
  const auto extent = [](int64_t size) { return static_cast<double>(max<int64_t>(size, 1)); };
  require(rows >= 0 && cols >= 0 &&
              extent(rows) * extent(cols) * extent(type.pixel_bytes()) < kMostBytes,
          op, "the size must be neither negative nor beyond any memory, but got ", *this);
}

std::ostream& operator<<(std::ostream& out, const Format& format) {
  return out << format.rows << " rows x " << format.cols << " columns x " << format.type.channels
             << " " << dtype_name(format.type.dtype);
}

void require_values(const char* op, const char* name, const Tensor& tensor) {
  constexpr c10::DispatchKeySet kIndirect(
      {c10::DispatchKey::Python, c10::DispatchKey::Functionalize, c10::DispatchKey::ZeroTensor,
       c10::DispatchKey::Negative});
  const bool plain = tensor.layout() == at::kStrided && !tensor.is_nested() &&
                     tensor.has_storage() && !tensor.key_set().has_any(kIndirect);
  require(plain && missing_bytes(tensor) == 0, op, name,
          " must hold its values in plain strided memory that has not been freed");
}

int64_t checked_pitch(const char* op, at::IntArrayRef sizes, at::IntArrayRef strides) {
  require(sizes.size() == 2 || sizes.size() == 3, op,
          "the array must have shape [H, W] or [H, W, C], but got ", sizes);
  const int64_t channels = sizes.size() == 3 ? sizes[2] : 1;
  const int64_t row = sizes[1] * channels;
  if (sizes[0] == 0 || row == 0) return row;
  require(
      (channels == 1 || strides[2] == 1) && (sizes[1] == 1 || strides[1] == channels), op,
      "the pixels of a row must be dense and in order (a contiguous copy's are), but got shape ",
      sizes, " with strides ", strides);
  require(sizes[0] == 1 || strides[0] >= row, op, "the step must be at least a row of ", row,
          " elements, but got ", strides[0]);
  return max(strides[0], row);
}

Tensor alias(const Tensor& base, const Format& format, int64_t pitch, int64_t offset) {
  // A mode such as FakeTensorMode would otherwise take over the copying of the header.
  const c10::impl::ExcludeDispatchKeyGuard no_modes(c10::DispatchKey::Python);
  const c10::TensorImpl* original = base.unsafeGetTensorImpl();
  auto header = original->shallow_copy_and_detach(original->version_counter(),
                                                  /*allow_tensor_metadata_change=*/true);
  const int64_t sizes[] = {format.rows, format.cols, format.type.channels};
  const int64_t strides[] = {pitch, format.type.channels, 1};
  header->set_sizes_and_strides(at::IntArrayRef(sizes), at::IntArrayRef(strides),
                                base.storage_offset() + offset);
  return Tensor(std::move(header));
}

Tensor allocate_pixels(const Format& format, c10::Device device) {
  // Rows begin on a GPU's cache line, unless they are so short that it would mostly be padding.
  constexpr int64_t kLineBytes = 128;
  const int64_t line = kLineBytes / format.type.element_bytes();
  const int64_t row = format.row_elements();
  const int64_t pitch = format.rows > 1 && row > line ? round_up(row, line) : row;
  // An inference tensor would have no version counter.
  const c10::InferenceMode normal_tensors(false);
  const PlainDispatch plain;
  return alias(allocate_on(device, {format.rows * pitch}, format.type.dtype), format, pitch);
}

}  // namespace warpbox::gpumat
