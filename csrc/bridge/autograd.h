// Autograd for every operator. No other file uses autograd's internals.
//
// An operator registered here works in eager mode, TorchScript, torch.func.grad, torch.compile and
// compiled autograd, and refuses forward-mode differentiation. Each registering function takes the
// library of the Autograd key.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <tuple>
#include <vector>

namespace warpbox {

// One for each argument of type Tensor or Tensor?. Those that are not needed may be undefined, or
// at the end left out. Autograd sums each over broadcast dimensions and casts it.
using Gradients = std::vector<at::Tensor>;

// The node holds values boxed, as IValues. Only the templates below box and unbox them.
namespace boxed {

using Values = std::vector<c10::IValue>;

struct Derivative {
  std::function<Values(const Values& outputs_and_arguments)> save;
  std::function<Gradients(const at::Tensor& grad, const Values& saved,
                          const std::vector<bool>& needed)>
      backward;
};

void differentiate(torch::Library& library, const char* op, Derivative derivative);
c10::OperatorHandle find_operator(const char* op);

constexpr auto kBox = [](const auto&... each) {
  Values values;
  values.reserve(sizeof...(each));
  (values.emplace_back(each), ...);
  return values;
};

template <class T>
decltype(auto) unbox(const c10::IValue& value) {
  if constexpr (std::is_same_v<T, at::ArrayRef<double>>) {
    return value.toDoubleVector();
  } else {
    return value.to<T>();
  }
}

// Calls `function` with `values`, as the types of Tuple's elements.
template <class Tuple, class Function>
auto apply(const Function& function, c10::ArrayRef<c10::IValue> values) {
  return [&]<size_t... kAt>(std::index_sequence<kAt...>) {
    return function(unbox<std::decay_t<std::tuple_element_t<kAt, Tuple>>>(values[kAt])...);
  }(std::make_index_sequence<std::tuple_size_v<Tuple>>());
}

}  // namespace boxed

// Calls an operator through the dispatcher, with the types of the function that `define` was given.
// So when the operator gains an argument, every call of it fails to compile.
template <auto kFunction, class Signature = std::remove_pointer_t<decltype(kFunction)>>
struct Operator;

template <auto kFunction, class Result, class... Parameters>
struct Operator<kFunction, Result(Parameters...)> {
  const char* name;

  Result operator()(Parameters... arguments) const {
    static const auto handle = boxed::find_operator(name).typed<Result(Parameters...)>();
    return handle.call(std::forward<Parameters>(arguments)...);
  }
};

// save(outputs..., arguments...) returns a tuple of what the backward pass needs.
// backward(grad, needed, saved...) returns the Gradients. `grad` belongs to the first output, the
// only one that has any, and `needed` is a std::array with a bool for each tensor argument.
template <auto kFunction, class Result, class... Parameters, class Save, class Backward>
void differentiate(torch::Library& library, Operator<kFunction, Result(Parameters...)> op,
                   Save save, Backward backward) {
  using Outputs =
      std::conditional_t<std::is_same_v<Result, at::Tensor>, std::tuple<Result>, Result>;
  using Call =
      decltype(std::tuple_cat(std::declval<Outputs>(), std::declval<std::tuple<Parameters...>>()));
  using Saved = decltype(std::apply(save, std::declval<Call>()));
  const auto boxed_save = [save](const boxed::Values& call) {
    return boxed::apply<Call>(
        [&](const auto&... each) { return std::apply(boxed::kBox, save(each...)); }, call);
  };
  const auto boxed_backward = [backward](const at::Tensor& grad, const boxed::Values& saved,
                                         const std::vector<bool>& flags) {
    std::array<bool, (std::is_convertible_v<Parameters, std::optional<at::Tensor>> + ...)> needed{};
    std::ranges::copy(flags, needed.begin());
    return boxed::apply<Saved>([&](const auto&... each) { return backward(grad, needed, each...); },
                               saved);
  };
  boxed::differentiate(library, op.name, {boxed_save, boxed_backward});
}

// The usual `save`, for an operator with one output.
constexpr auto kSaveArguments = [](const at::Tensor& /*out*/, const auto&... arguments) {
  return std::tie(arguments...);
};

// By the operator `backward_op`, which has no derivative itself. It takes `Tensor grad`, all of
// op's arguments under the same names, and `bool[] needed`. If not, the library fails to load.
// Both must be defined by now.
void differentiate_once(torch::Library& library, const char* op, const char* backward_op);

// For an operator whose results are constants.
void never_differentiate(torch::Library& library, const char* op);

}  // namespace warpbox
