// One autograd node serves all operators. It is written in ATen's style because a
// torch::autograd::Function does not work under torch.func.
#include "bridge/autograd.h"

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
using boxed::Values;

struct Rule {
  std::string op;
  boxed::Derivative derivative;

  // `saved` has an undefined tensor in the place of each of `tensors`.
  Gradients backward(const at::Tensor& grad, Values saved, const Values& tensors,
                     const std::vector<bool>& needed) const {
    if (!grad.defined()) return Gradients(needed.size());
    auto tensor = tensors.begin();
    for (c10::IValue& value : saved) {
      if (value.isTensor()) value = *tensor++;
    }
    Gradients gradients = derivative.backward(grad, saved, needed);
    if (gradients.size() < needed.size()) gradients.resize(needed.size());
    return gradients;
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
      args.collect(value.isTensor());  // Or (mask, None) would share a graph with (None, mask).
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

    const size_t output_count = op.schema().returns().size();
    Values call(output_count + inputs.size());
    std::ranges::copy(inputs, &call[output_count]);
    autograd::edge_list edges;
    for (size_t index = 0; index < parameters.size(); ++index) {
      if (!takes_tensor(parameters[index])) continue;
      const c10::IValue& argument = inputs[index];
      edges.push_back(argument.isTensor() ? autograd::impl::gradient_edge(argument.toTensor())
                                          : autograd::Edge());
    }
    redispatch(op, keys, stack);
    std::ranges::copy(torch::jit::last(*stack, output_count), call.begin());
    const at::Tensor& output = call[0].toTensor();
    if (!autograd::isDifferentiableType(output.scalar_type())) return;
    record(rule_, std::move(edges), rule_->derivative.save(call), output);
  }

 private:
  std::shared_ptr<const Rule> rule_;
};

std::string qualified(const char* op) { return std::string("warpbox::") + op; }

// Where each argument of `backward` is among those of `forward`, followed by grad and needed.
std::vector<size_t> match_by_name(const c10::FunctionSchema& forward,
                                  const c10::FunctionSchema& backward) {
  std::vector<c10::Argument> offered = forward.arguments();
  offered.emplace_back("grad", c10::TensorType::get());
  offered.emplace_back("needed", c10::ListType::ofBools());
  std::vector<size_t> places;
  for (const c10::Argument& wanted : backward.arguments()) {
    const auto found = std::ranges::find(offered, wanted.name(), &c10::Argument::name);
    TORCH_CHECK(found != offered.end() && *found->real_type() == *wanted.real_type(),
                backward.name(), " takes ", wanted, ", but ", forward.name(), " does not");
    places.push_back(found - offered.begin());
  }
  TORCH_CHECK(places.size() == offered.size(), backward, " lacks an argument of ", forward);
  return places;
}

}  // namespace

void boxed::differentiate(torch::Library& library, const char* op, Derivative derivative) {
  auto kernel = std::make_unique<AutogradKernel>(Rule{qualified(op), std::move(derivative)});
  library.impl(op, torch::CppFunction::makeFromBoxedFunctor(std::move(kernel)));
}

c10::OperatorHandle boxed::find_operator(const char* op) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(qualified(op).c_str(), "");
}

void differentiate_once(torch::Library& library, const char* op, const char* backward_op) {
  const c10::OperatorHandle handle = boxed::find_operator(backward_op);
  const c10::FunctionSchema forward = boxed::find_operator(op).schema();
  const auto places = match_by_name(forward, handle.schema());
  const auto backward = [handle, places](const at::Tensor& grad, const Values& arguments,
                                         const std::vector<bool>& needed) {
    const c10::IValue others[] = {grad, needed};
    Values stack;
    stack.reserve(places.size());
    for (const size_t at : places) {
      stack.push_back(at < arguments.size() ? arguments[at] : others[at - arguments.size()]);
    }
    handle.callBoxed(stack);
    Gradients gradients;
    gradients.reserve(needed.size());
    for (c10::IValue& result : stack) {
      gradients.push_back(result.isNone() ? at::Tensor() : std::move(result).toTensor());
    }
    return gradients;
  };
  const auto save = [count = std::ssize(forward.arguments())](const Values& call) {
    return Values(call.end() - count, call.end());
  };
  boxed::differentiate(library, op, {save, backward});
  // Without this, a second derivative would be silently wrong.
  library.impl(backward_op, autograd::autogradNotImplementedFallback());
}

void never_differentiate(torch::Library& library, const char* op) {
  library.impl(op, torch::CppFunction::makeFromBoxedFunction<&redispatch>());
}

}  // namespace warpbox
