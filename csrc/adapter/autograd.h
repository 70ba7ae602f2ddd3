// Autograd for every operator. No other file uses autograd's internals.
//
// An operator registered here works in eager mode, TorchScript, torch.func.grad, torch.compile and
// compiled autograd, and refuses forward-mode differentiation.
#pragma once

#include <ATen/core/ivalue.h>
#include <torch/library.h>

#include <functional>
#include <vector>

namespace warpbox {

using Values = std::vector<c10::IValue>;
using Gradients = std::vector<at::Tensor>;

struct Derivative {
  // What `backward` needs of a call's arguments and outputs. By default, the arguments.
  std::function<Values(const Values& arguments, c10::ArrayRef<c10::IValue> outputs)> save = {};

  // From the gradient of the first output, the only one that has any, to one for each argument of
  // type Tensor or Tensor?. Gradients that are not `needed` may be left undefined. Autograd sums
  // one over broadcast dimensions and gives it its argument's dtype.
  std::function<Gradients(const at::Tensor& grad, Values saved, const std::vector<bool>& needed)>
      backward;
};

// Each takes the library of the Autograd key.
void differentiate(torch::Library& library, const char* op, Derivative derivative);

// By the operator `backward_op(grad, *arguments, bool[] needed)`, which has no derivative itself.
void differentiate_once(torch::Library& library, const char* op, const char* backward_op);

// For an operator whose results are constants.
void never_differentiate(torch::Library& library, const char* op);

// Calls an operator of this library through the dispatcher.
Gradients call(const char* op, Values arguments);

}  // namespace warpbox
