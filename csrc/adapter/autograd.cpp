// One autograd node serves all operators. It is written in ATen's style because a
// torch::autograd::Function does not work under torch.func.
#include "adapter/autograd.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>
#include <torch/csrc/dynamo/compiled_autograd.h>

#include <memory>
#include <mutex>
#include <string>
#include <utility>

namespace warpbox {
namespace {

namespace autograd = torch::autograd;
namespace compiled = torch::dynamo::autograd;

struct Rule {
  std::string op;
  Derivative derivative;

  // `saved` has an undefined tensor in the place of each of `tensors`.
  Gradients backward(const at::Tensor& grad, Values saved, const Values& tensors,
                     const std::vector<bool>& needed) const {
    if (!grad.defined()) return Gradients(needed.size());
    auto tensor = tensors.begin();
    for (c10::IValue& value : saved) {
      if (value.isTensor()) value = *tensor++;
    }
    return derivative.backward(grad, std::move(saved), needed);
  }
};

class BackwardNode final : public autograd::Node {
 public:
  BackwardNode(std::shared_ptr<const Rule> rule, autograd::edge_list edges)
      : Node(std::move(edges)), rule_(std::move(rule)) {}

  // Tensors go through SavedVariable, for its version check and for saved-tensor hooks.
  void save(Values values, const at::Tensor& output) {
    saved_ = std::move(values);
    for (c10::IValue& value : saved_) {
      if (!value.isTensor()) continue;
      if (value.toTensor().is_same(output)) saved_output_ = tensors_.size();
      tensors_.emplace_back(value.toTensor(), saved_output_ == tensors_.size());
      value = at::Tensor();
    }
  }

  std::string name() const override { return rule_->op + "Backward"; }

  void release_variables() override {
    const std::scoped_lock lock(mutex_);
    for (autograd::SavedVariable& tensor : tensors_) tensor.reset_data();
  }

  autograd::variable_list apply(autograd::variable_list&& grads) override {
    const std::scoped_lock lock(mutex_);
    return rule_->backward(grads[0], saved_, unpack(), needed());
  }

  void compiled_args(compiled::CompiledNodeArgs& args) const override {
    args.collect(rule_->op);
    for (const c10::IValue& value : saved_) {
      if (!value.isTensor()) args.collect(value, /*nested=*/true);  // as a constant of the graph
    }
    for (size_t index = 0; index < tensors_.size(); ++index) {
      args.collect(tensors_[index], index == saved_output_);
    }
  }

  autograd::variable_list apply_with_saved(const autograd::variable_list& grads,
                                           compiled::SwapSavedVariables& swap) override {
    swap.before(tensors_);
    const auto& compiler = compiled::getPyCompilerInterface();
    const std::string function = compiler->bind_function(
        swap.get_py_compiler(), "warpbox",
        [rule = rule_, saved = saved_, needed = needed()](const autograd::variable_list& incoming,
                                                          const Values& tensors) {
          return rule->backward(incoming[0], saved, tensors, needed);
        },
        std::vector<at::TypePtr>(tensors_.size(), at::TensorType::get()),
        /*is_custom_function=*/true, /*is_traceable=*/true);
    using Metadata = std::vector<std::optional<autograd::InputMetadata>>;
    autograd::variable_list results = compiler->call_function(
        swap.get_py_compiler(), "apply_functional", function, grads, unpack(),
        compiled::IValuePacker<Metadata>::pack(compiled::get_input_metadata(next_edges())));
    swap.after(tensors_);
    return results;
  }

 private:
  Values unpack() {
    Values tensors;
    tensors.reserve(tensors_.size());
    for (const autograd::SavedVariable& tensor : tensors_) {
      tensors.emplace_back(tensor.unpack(getptr()));
    }
    return tensors;
  }

  std::vector<bool> needed() const {
    std::vector<bool> flags(num_outputs());
    for (size_t index = 0; index < flags.size(); ++index) {
      flags[index] = task_should_compute_output(index);
    }
    return flags;
  }

  std::shared_ptr<const Rule> rule_;
  Values saved_;
  std::vector<autograd::SavedVariable> tensors_;
  size_t saved_output_ = SIZE_MAX;
};

// A template, because torch 2.11 holds nodes by shared_ptr and later releases by intrusive_ptr.
template <class Node = BackwardNode>
void record(const std::shared_ptr<const Rule>& rule, autograd::edge_list edges, Values saved,
            const at::Tensor& output) {
  const auto node = [&] {
    if constexpr (std::is_base_of_v<c10::intrusive_ptr_target, Node>) {
      return c10::make_intrusive<Node>(rule, std::move(edges));
    } else {
      return std::shared_ptr<Node>(new Node(rule, std::move(edges)),
                                   [](auto* dead) { deleteNode(dead); });
    }
  }();
  autograd::set_history(output, node);
  node->save(std::move(saved), output);
  if constexpr (requires { fire_node_creation_hooks(node); }) fire_node_creation_hooks(node);
}

void redispatch(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Values* stack) {
  const at::AutoDispatchBelowADInplaceOrView guard;
  op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
}

bool takes_tensor(const c10::Argument& argument) {
  const c10::TypePtr& type = argument.type();
  const auto* optional = type->castRaw<c10::OptionalType>();
  return (optional != nullptr ? optional->getElementType() : type)->kind() ==
         c10::TypeKind::TensorType;
}

class AutogradKernel final : public c10::OperatorKernel {
 public:
  explicit AutogradKernel(Rule rule) : rule_(std::make_shared<const Rule>(std::move(rule))) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Values* stack) {
    const std::vector<c10::Argument>& parameters = op.schema().arguments();
    const c10::ArrayRef<c10::IValue> inputs = torch::jit::last(*stack, parameters.size());
    bool requires_grad = false;
    for (const c10::IValue& input : inputs) {
      if (!input.isTensor()) continue;
      TORCH_CHECK_NOT_IMPLEMENTED(!autograd::isFwGradDefined(input.toTensor()), rule_->op,
                                  " has no forward-mode derivative");
      requires_grad |= input.toTensor().requires_grad();
    }
    if (!requires_grad || !autograd::GradMode::is_enabled()) return redispatch(op, keys, stack);

    Values arguments = inputs.vec();
    autograd::edge_list edges;
    for (size_t index = 0; index < parameters.size(); ++index) {
      if (!takes_tensor(parameters[index])) continue;
      const c10::IValue& argument = arguments[index];
      edges.push_back(argument.isTensor() ? autograd::impl::gradient_edge(argument.toTensor())
                                          : autograd::Edge());
    }
    redispatch(op, keys, stack);
    const auto outputs = torch::jit::last(*stack, op.schema().returns().size());
    const at::Tensor& output = outputs[0].toTensor();
    if (!autograd::isDifferentiableType(output.scalar_type())) return;
    const auto& save = rule_->derivative.save;
    record(rule_, std::move(edges), save ? save(arguments, outputs) : std::move(arguments), output);
  }

 private:
  std::shared_ptr<const Rule> rule_;
};

std::string qualified(const char* op) { return std::string("warpbox::") + op; }

}  // namespace

void differentiate(torch::Library& library, const char* op, Derivative derivative) {
  auto kernel = std::make_unique<AutogradKernel>(Rule{qualified(op), std::move(derivative)});
  library.impl(op, torch::CppFunction::makeFromBoxedFunctor(std::move(kernel)));
}

void differentiate_once(torch::Library& library, const char* op, const char* backward_op) {
  const auto backward = [backward_op](const at::Tensor& grad, Values arguments,
                                      const std::vector<bool>& needed) {
    arguments.emplace(arguments.begin(), grad);
    arguments.emplace_back(needed);
    return call(backward_op, std::move(arguments));
  };
  differentiate(library, op, {.backward = backward});
  // Without this, a second derivative would be silently wrong.
  library.impl(backward_op, autograd::autogradNotImplementedFallback());
}

void never_differentiate(torch::Library& library, const char* op) {
  library.impl(op, torch::CppFunction::makeFromBoxedFunction<&redispatch>());
}

Gradients call(const char* op, Values arguments) {
  c10::Dispatcher::singleton().findSchemaOrThrow(qualified(op).c_str(), "").callBoxed(arguments);
  Gradients results;
  results.reserve(arguments.size());
  for (c10::IValue& result : arguments) {
    results.push_back(result.isNone() ? at::Tensor() : std::move(result).toTensor());
  }
  return results;
}

}  // namespace warpbox
