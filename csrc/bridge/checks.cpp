#include "bridge/checks.h"

#include <algorithm>

namespace warpbox {
namespace {

bool is_one(const c10::SymInt& size) { return TORCH_GUARD_OR_FALSE(size.sym_eq(1)); }

}  // namespace

std::string dtype_name(at::ScalarType type) { return std::string(c10::getDtypeNames(type).first); }

Checks::Checks(OperatorName op, const char* first_name, const Tensor& first)
    : op_(op), first_name_(first_name), first_(&first) {
  if (!first.defined()) fail(first_name, "be a tensor", "None");
}

std::string Checks::message(const char* name, const std::string& must,
                            const std::string& got) const {
  return op_.says(c10::str(name, " must ", must, ", but got ", got));
}

void Checks::fail(const char* name, const std::string& must, const std::string& got) const {
  C10_THROW_ERROR(Error, message(name, must, got));
}

void Checks::fail_value(const char* name, const std::string& must, const std::string& got) const {
  C10_THROW_ERROR(ValueError, message(name, must, got));
}

void Checks::fail_index(const char* name, const std::string& must, const std::string& got) const {
  C10_THROW_ERROR(IndexError, message(name, must, got));
}

void Checks::fits_int32(const char* name, int64_t points) const {
  constexpr int64_t kMost = 2'000'000'000;
  if (points > kMost) fail(name, c10::str("cover at most ", kMost, " items"), c10::str(points));
}

void Checks::placed(const char* name, const Tensor& tensor) const {
  if (!tensor.defined()) fail(name, "be a tensor", "None");
  if (tensor.device() == first_->device()) return;
  fail(name, c10::str("be on ", first_->device(), " like ", first_name_), tensor.device().str());
}

void Checks::numeric(const char* name, const Tensor& tensor) const {
  placed(name, tensor);
  numeric_dtype(name, tensor.scalar_type());
}

void Checks::numeric_dtype(const char* name, at::ScalarType type) const {
  if (kernel_dtype(type)) return;
  fail(name, "be of an integer type, float16, bfloat16, float32 or float64", dtype_name(type));
}

void Checks::floating(const char* name, const Tensor& tensor) const {
  typed(name, tensor, {at::kHalf, at::kBFloat16, at::kFloat, at::kDouble});
}

void Checks::typed(const char* name, const Tensor& tensor,
                   std::initializer_list<at::ScalarType> types) const {
  placed(name, tensor);
  one_dtype_of(name, tensor.scalar_type(), types);
}

void Checks::one_dtype_of(const char* name, at::ScalarType given,
                          std::initializer_list<at::ScalarType> types) const {
  if (std::ranges::find(types, given) != types.end()) return;
  std::string must = "be ";
  for (const at::ScalarType* type = types.begin(); type != types.end(); ++type) {
    if (type != types.begin()) must += type + 1 == types.end() ? " or " : ", ";
    must += dtype_name(*type);
  }
  fail(name, must, dtype_name(given));
}

void Checks::rank(const char* name, const Tensor& tensor, const char* pattern, int64_t rank) const {
  if (tensor.dim() == rank) return;
  fail(name, c10::str("have shape ", pattern), c10::str(tensor.sym_sizes()));
}

void Checks::least_rank(const char* name, const Tensor& tensor, const char* pattern,
                        int64_t rank) const {
  if (tensor.dim() < rank) this->rank(name, tensor, pattern, rank);
}

void Checks::size(const char* name, const Tensor& tensor, const char* pattern, int64_t dim,
                  const c10::SymInt& size) const {
  if (expect(tensor.sym_size(dim).sym_eq(size))) return;
  fail(name, c10::str("have shape ", pattern, " with ", size, " in dimension ", dim),
       c10::str(tensor.sym_sizes()));
}

void Checks::shape(const char* name, const Tensor& tensor, c10::SymIntArrayRef shape) const {
  const auto same = [](const c10::SymInt& a, const c10::SymInt& b) { return expect(a.sym_eq(b)); };
  if (std::ranges::equal(tensor.sym_sizes(), shape, same)) return;
  fail(name, c10::str("have shape ", shape), c10::str(tensor.sym_sizes()));
}

void Checks::broadcasts_to(const char* name, const Tensor& tensor,
                           c10::SymIntArrayRef shape) const {
  const c10::SymIntArrayRef sizes = tensor.sym_sizes();
  const auto fits = [](const c10::SymInt& size, const c10::SymInt& target) {
    return is_one(size) || expect(size.sym_eq(target));
  };
  if (sizes.size() <= shape.size() &&
      std::equal(sizes.rbegin(), sizes.rend(), shape.rbegin(), fits)) {
    return;
  }
  fail(name, c10::str("broadcast to ", shape), c10::str(sizes));
}

Shape Checks::broadcast(const char* name, const Tensor& tensor, int trailing) const {
  c10::SymIntArrayRef longer = first_->sym_sizes().slice(0, first_->dim() - trailing);
  c10::SymIntArrayRef shorter = tensor.sym_sizes().slice(0, tensor.dim() - trailing);
  if (longer.size() < shorter.size()) std::swap(longer, shorter);
  Shape common(longer.begin(), longer.end());
  auto* size = common.end() - shorter.size();
  for (const c10::SymInt& other : shorter) {
    if (is_one(*size)) {
      *size = other;
    } else if (!is_one(other) && !expect(size->sym_eq(other))) {
      fail(name,
           c10::str("have leading dimensions that broadcast with those of ", first_name_, " ",
                    first_->sym_sizes()),
           c10::str(tensor.sym_sizes()));
    }
    ++size;
  }
  return common;
}

}  // namespace warpbox
