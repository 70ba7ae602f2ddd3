// Argument checks. They hold for symbolic sizes too, and every message has one form:
// "warpbox.<operator>: <argument> must <expectation>, but got <what came>".
#pragma once

#include <c10/util/StringUtil.h>

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "bridge/tensors.h"

namespace warpbox {

// What a user calls an operator, after "warpbox.".
struct OperatorName {
  OperatorName(const char* op) : name(op) {}  // NOLINT(misc-explicit-constructor)
  OperatorName(const char* its_module, const char* op) : module(its_module), name(op) {}

  std::string says(const std::string& problem) const {
    return c10::str("warpbox.", module, name, ": ", problem);
  }

  const char* module = "";
  const char* name;
};

class Checks {
 public:
  // Every tensor must be on the device of `first`, which is named `first_name`.
  Checks(OperatorName op, const char* first_name, const Tensor& first);

  // These raise RuntimeError, ValueError and IndexError.
  [[noreturn]] void fail(const char* name, const std::string& must, const std::string& got) const;
  [[noreturn]] void fail_value(const char* name, const std::string& must,
                               const std::string& got) const;
  [[noreturn]] void fail_index(const char* name, const std::string& must,
                               const std::string& got) const;

  // For a number of points or boxes that kernels count in 32 bits.
  void fits_int32(const char* name, int64_t points) const;

  void numeric_dtype(const char* name, at::ScalarType type) const;
  void one_dtype_of(const char* name, at::ScalarType type,
                    std::initializer_list<at::ScalarType> types) const;

  void placed(const char* name, const Tensor& tensor) const;
  // These three include `placed`.
  void numeric(const char* name, const Tensor& tensor) const;
  void floating(const char* name, const Tensor& tensor) const;
  void typed(const char* name, const Tensor& tensor,
             std::initializer_list<at::ScalarType> types) const;

  // `pattern` is the expected shape in words, such as "[..., N, 4]".
  void rank(const char* name, const Tensor& tensor, const char* pattern, int64_t rank) const;
  void least_rank(const char* name, const Tensor& tensor, const char* pattern, int64_t rank) const;
  void size(const char* name, const Tensor& tensor, const char* pattern, int64_t dim,
            const c10::SymInt& size) const;
  void shape(const char* name, const Tensor& tensor, c10::SymIntArrayRef shape) const;
  void broadcasts_to(const char* name, const Tensor& tensor, c10::SymIntArrayRef shape) const;

  // The common shape of `tensor` and the first argument, less their last `trailing` dimensions.
  Shape broadcast(const char* name, const Tensor& tensor, int trailing) const;

  template <class Choice>
  Choice one_of(const char* name, std::string_view word,
                std::initializer_list<std::pair<std::string_view, Choice>> choices) const {
    for (const auto& [known, choice] : choices) {
      if (word == known) return choice;
    }
    std::string must = "be one of ";
    for (const auto& choice : choices) must += c10::str("'", choice.first, "', ");
    fail_value(name, must.substr(0, must.size() - 2), c10::str("'", word, "'"));
  }

 private:
  std::string message(const char* name, const std::string& must, const std::string& got) const;

  OperatorName op_;
  const char* first_name_;
  const Tensor* first_;
};

// "float32", as Python spells it.
std::string dtype_name(at::ScalarType type);

// Whether a condition on sizes holds. For sizes that depend on data, it is assumed here and
// asserted when the compiled graph runs.
inline bool expect(const c10::SymBool& condition) {
  return condition.expect_true(__FILE__, __LINE__);
}

}  // namespace warpbox
