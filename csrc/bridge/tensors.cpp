#include "bridge/tensors.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>

#include "bridge/cpu_allocator.h"

namespace warpbox {
namespace {

constexpr c10::DispatchKeySet kCpuKeys(c10::DispatchKey::CPU);

}  // namespace

std::optional<DType> kernel_dtype(at::ScalarType type) {
  switch (type) {
    case at::kByte: return DType::kUInt8;
    case at::kChar: return DType::kInt8;
    case at::kUInt16: return DType::kUInt16;
    case at::kShort: return DType::kInt16;
    case at::kUInt32: return DType::kUInt32;
    case at::kInt: return DType::kInt32;
    case at::kUInt64: return DType::kUInt64;
    case at::kLong: return DType::kInt64;
    case at::kHalf: return DType::kHalf;
    case at::kBFloat16: return DType::kBFloat16;
    case at::kFloat: return DType::kFloat;
    case at::kDouble: return DType::kDouble;
    default: return std::nullopt;
  }
}

at::ScalarType scalar_type(DType dtype) {
  constexpr at::ScalarType kTypes[] = {at::kByte,   at::kChar,     at::kUInt16, at::kShort,
                                       at::kUInt32, at::kInt,      at::kUInt64, at::kLong,
                                       at::kHalf,   at::kBFloat16, at::kFloat,  at::kDouble};
  return kTypes[static_cast<int>(dtype)];
}

// On the CPU both go past the dispatcher, which would be a tenth of a small call.
Tensor allocate(c10::SymIntArrayRef shape, at::ScalarType type, const Tensor& like) {
  if (!like.is_cpu()) return at::empty_symint(shape, like.options().dtype(type));
  return allocate_on(c10::kCPU, C10_AS_INTARRAYREF_SLOW(shape), type);
}

Tensor allocate(c10::SymIntArrayRef shape, c10::SymIntArrayRef strides, at::ScalarType type,
                const Tensor& like) {
  if (!like.is_cpu()) return at::empty_strided_symint(shape, strides, like.options().dtype(type));
  return at::detail::empty_strided_generic(C10_AS_INTARRAYREF_SLOW(shape),
                                           C10_AS_INTARRAYREF_SLOW(strides), cpu_allocator(),
                                           kCpuKeys, type);
}

size_t missing_bytes(const Tensor& tensor) {
  const size_t needed = at::detail::computeStorageNbytes(
      tensor.sizes(), tensor.strides(), tensor.itemsize(), tensor.storage_offset());
  const bool allocated = tensor.has_storage() && tensor.storage().data() != nullptr;
  return needed - std::min(needed, allocated ? tensor.storage().nbytes() : 0);
}

Tensor allocate_on(c10::Device device, at::IntArrayRef shape, at::ScalarType type) {
  if (!device.is_cpu()) return at::empty(shape, at::device(device).dtype(type));
  return at::detail::empty_generic(shape, cpu_allocator(), kCpuKeys, type, std::nullopt);
}

}  // namespace warpbox
