// PyTorch's own CUDA operators on the simulated GPU. Each is replaced by its twin, the CPU operator
// of the same name, which runs on the same memory and is queued on the current stream.
//
// Allocation, views, copies to and from the host, and matrix products keep their real CUDA code.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/copy_native.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/from_blob.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/library.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "runtime/simulator.h"

namespace simulator {
namespace {

using at::Tensor;
using torch::jit::Stack;

// These only allocate, or call CUDA functions that are simulated.
const std::set<std::string> kKeptOperators = {"aten::empty",
                                              "aten::empty_strided",
                                              "aten::resize_",
                                              "aten::set_",
                                              "aten::is_set_to",
                                              "aten::record_stream",
                                              "aten::is_pinned",
                                              "aten::_pin_memory",
                                              "aten::_local_scalar_dense",
                                              "aten::mm",
                                              "aten::addmm_",
                                              "aten::_efficientzerotensor",
                                              "aten::addmm.dtype_out"};
// These serve all devices, but choose a CUDA kernel inside.
const std::set<std::string> kChoosingOperators = {"aten::copy_", "aten::convolution",
                                                  "aten::convolution_backward"};

// Applies `change` to each tensor in a value, also in lists.
c10::IValue with_tensors(const c10::IValue& value,
                         c10::function_ref<Tensor(const Tensor&)> change) {
  if (value.isTensor()) return value.toTensor().defined() ? change(value.toTensor()) : value;
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& item : value.toListRef()) list.push_back(with_tensors(item, change));
  return list;
}

std::vector<Tensor> tensors_in(c10::ArrayRef<c10::IValue> values) {
  std::vector<Tensor> tensors;
  for (const c10::IValue& value : values) {
    with_tensors(value, [&](const Tensor& tensor) { return tensors.emplace_back(tensor); });
  }
  return tensors;
}

Tensor empty_like_on(const Tensor& like, c10::Device device) {
  return at::empty_strided(like.sizes(), like.strides(), like.options().device(device));
}

// The same memory as a CPU tensor, which does not keep it alive, just as a queued kernel does not.
Tensor on_host(const Tensor& tensor) {
  if (!tensor.is_cuda()) return tensor;
  if (tensor.numel() == 0) return empty_like_on(tensor, at::kCPU);
  Tensor alias = at::from_blob(const_cast<void*>(tensor.const_data_ptr()), tensor.sizes(),
                               tensor.strides(), tensor.options().device(at::kCPU));
  alias._set_conj(tensor.is_conj());
  alias._set_neg(tensor.is_neg());
  return alias;
}

void note_access(Accesses& accesses, const Tensor& tensor, bool writes) {
  if (!tensor.is_cuda() || tensor.numel() == 0) return;
  int64_t last = 0;
  for (int dim = 0; dim < tensor.dim(); ++dim) last += (tensor.size(dim) - 1) * tensor.stride(dim);
  const auto begin = reinterpret_cast<uintptr_t>(tensor.const_data_ptr());
  accesses.push_back({begin, begin + (last + 1) * tensor.itemsize(), writes});
}

bool is_written(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

// As in PyTorch, only numbers and indices may stay on the host.
c10::Device common_device(const c10::FunctionSchema& schema, const Stack& arguments) {
  std::optional<c10::Device> device;
  for (size_t place = 0; place < arguments.size(); ++place) {
    const c10::IValue& argument = arguments[place];
    if (argument.isDevice() && !device) device = argument.toDevice();
    for (const Tensor& tensor : tensors_in(argument)) {
      if (tensor.is_cpu() && (tensor.dim() == 0 || schema.arguments()[place].name() == "indices")) {
        continue;
      }
      TORCH_CHECK(tensor.is_cuda() && device.value_or(tensor.device()) == tensor.device(),
                  "Expected all tensors to be on the same device, but ", schema.name(), " got ",
                  schema.arguments()[place].name(), " on ", tensor.device());
      device = tensor.device();
    }
  }
  return device.value_or(at::kCUDA);
}

// Whether the real operator reads a result back, as nonzero does to learn its size.
bool waits_for_device(const c10::OperatorHandle& op, const Stack& arguments) {
  if (op.schema().name() == "aten::index") {
    return std::ranges::any_of(tensors_in(arguments[1]), [](const Tensor& index) {
      return index.is_cuda() && index.scalar_type() == at::kBool;
    });
  }
  return op.hasTag(at::Tag::dynamic_output_shape) || op.hasTag(at::Tag::data_dependent_output);
}

// A CPU generator that follows from the state of the CUDA one, which it moves on.
at::Generator host_generator(const c10::IValue& given, c10::Device device) {
  at::Generator generator =
      given.isNone() ? at::globalContext().defaultGenerator(device) : given.toGenerator();
  TORCH_CHECK(generator.device().is_cuda(), "Expected a 'cuda' device type for generator");
  const std::scoped_lock lock(generator.mutex());
  const uint64_t offset = generator.get_offset();
  generator.set_offset(offset + 4);
  return at::detail::createCPUGenerator(generator.current_seed() + 0x9E3779B9 * offset);
}

// The arguments with CUDA tensors and devices replaced by CPU or meta ones.
Stack moved_to(c10::Device place, Stack arguments) {
  std::map<const c10::TensorImpl*, Tensor> moved;  // One tensor, given twice, stays one.
  for (c10::IValue& argument : arguments) {
    if (argument.isDevice()) argument = place;
    argument = with_tensors(argument, [&](const Tensor& tensor) {
      Tensor& twin = moved[tensor.unsafeGetTensorImpl()];
      if (twin.defined()) return twin;
      return twin = place.is_meta() && tensor.is_cuda() ? empty_like_on(tensor, place)
                                                        : on_host(tensor);
    });
  }
  return arguments;
}

Stack call(const c10::OperatorHandle& op, Stack stack) {
  const c10::impl::ForceDispatchKeyGuard plain(
      c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
      c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset);
  op.callBoxed(stack);
  return stack;
}

// One call of an operator. A trial on the CPU computes its results, which then get device memory.
class TwinCall {
 public:
  TwinCall(const c10::OperatorHandle& op, Stack arguments)
      : op_(op),
        arguments_(std::move(arguments)),
        device_(common_device(op.schema(), arguments_)) {}

  Stack run() {
    const c10::cuda::CUDAGuard guard(device_);
    const c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream();
    const bool waits = waits_for_device(op_, arguments_);
    const bool capturing = is_capturing(stream.stream());
    if (waits && capturing) stream.synchronize();  // which is refused

    // During capture nothing may run yet, so meta tensors tell what to allocate.
    const Stack trial = capturing ? moved_to(at::kMeta, arguments_) : host_arguments();
    const Stack found = call(op_, trial);
    Stack returned = place_results(trial, found);

    std::function<void()> compute = [] {};
    if (capturing) {
      compute = [op = op_, inputs = moved_to(at::kCPU, arguments_),
                 outputs = tensors_in(moved_to(at::kCPU, returned))] {
        const std::vector<Tensor> results = tensors_in(call(op, inputs));
        for (size_t index = 0; index < outputs.size(); ++index)
          fill(outputs[index], results[index]);
      };
    } else {
      for (const auto& [result, values] : to_fill_) fill(on_host(result), values);
    }
    submit(stream.stream(),
           {Kind::kAten, c10::toString(op_.operator_name()), [compute, accesses = accesses()] {
              compute();
              return Outcome{accesses};
            }});
    if (waits) stream.synchronize();
    return returned;
  }

 private:
  static void fill(const Tensor& result, const Tensor& values) {
    const c10::InferenceMode no_autograd;
    if (result.const_data_ptr() != values.const_data_ptr()) result.copy_(values);
  }

  Stack host_arguments() const {
    Stack stack = moved_to(at::kCPU, arguments_);
    if (const auto place = op_.schema().argumentIndexWithName("generator")) {
      stack[*place] = host_generator(stack[*place], device_);
    }
    return stack;
  }

  // Gives each result that the trial found its tensor on the device.
  Stack place_results(const Stack& trial, const Stack& found) {
    const std::vector<Tensor> given = tensors_in(arguments_);
    const std::vector<Tensor> twins = tensors_in(trial);
    for (size_t index = 0; index < given.size(); ++index) {
      if (given[index].sizes() == twins[index].sizes()) continue;
      given[index].resize_(twins[index].sizes());  // as an out= argument is
      to_fill_.emplace_back(given[index], twins[index]);
    }
    Stack returned;
    for (const c10::IValue& value : found) {
      returned.push_back(with_tensors(value, [&](const Tensor& result) {
        for (size_t index = 0; index < twins.size(); ++index) {
          if (twins[index].is_same(result)) return given[index];
        }
        return to_fill_.emplace_back(empty_like_on(result, device_), result).first;
      }));
    }
    return returned;
  }

  Accesses accesses() const {
    Accesses all;
    for (size_t place = 0; place < arguments_.size(); ++place) {
      for (const Tensor& tensor : tensors_in(arguments_[place])) {
        note_access(all, tensor, is_written(op_.schema().arguments()[place]));
      }
    }
    for (const auto& [result, values] : to_fill_) note_access(all, result, /*writes=*/true);
    return all;
  }

  c10::OperatorHandle op_;
  Stack arguments_;
  c10::Device device_;
  std::vector<std::pair<Tensor, Tensor>> to_fill_;
};

void run_twin(const c10::OperatorHandle& op, Stack* stack) {
  Stack arguments = torch::jit::pop(*stack, op.schema().arguments().size());
  if (op.schema().name() == "aten::copy_" &&
      arguments[0].toTensor().device() != arguments[1].toTensor().device()) {
    stack->emplace_back(
        at::native::copy_(arguments[0].toTensor(), arguments[1].toTensor(), arguments[2].toBool()));
    return;
  }
  for (c10::IValue& result : TwinCall(op, std::move(arguments)).run()) {
    stack->push_back(std::move(result));
  }
}

bool needs_twin(const c10::OperatorHandle& op) {
  const std::string full_name = c10::toString(op.operator_name());
  if (kChoosingOperators.contains(full_name)) return true;
  if (kKeptOperators.contains(op.schema().name()) || kKeptOperators.contains(full_name))
    return false;
  const bool is_view = std::ranges::any_of(op.schema().returns(), [](const c10::Argument& result) {
    return result.alias_info() != nullptr && !is_written(result);
  });
  return !is_view && op.hasKernelForDispatchKey(c10::DispatchKey::CUDA);
}

struct Silence : c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

}  // namespace

// Replaces the CUDA kernels of all operators in a namespace, such as "aten".
extern "C" [[gnu::visibility("default")]] void simulator_add_twins(const char* space) {
  Silence silence;  // PyTorch warns when a kernel is replaced.
  const c10::WarningUtils::WarningHandlerGuard guard(&silence);
  auto* library =  // never destroyed, which would bring the real kernels back
      new torch::Library(torch::Library::IMPL, space, c10::DispatchKey::CUDA, __FILE__, __LINE__);
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto op = c10::Dispatcher::singleton().findSchema(name);
    if (!op || name.getNamespace() != space || !needs_twin(*op)) continue;
    library->impl(c10::toString(name).c_str(),
                  torch::CppFunction::makeFromBoxedFunction<&run_twin>());
  }
}

// Poisons each block that PyTorch's caching allocator hands out again.
extern "C" [[gnu::visibility("default")]] void simulator_poison_allocations() {
  if (c10::cuda::CUDACachingAllocator::name() != "native") return;
  c10::cuda::CUDACachingAllocator::attachAllocatorTraceTracker([](const auto& entry) {
    if (entry.action_ != std::remove_cvref_t<decltype(entry)>::ALLOC) return;
    poison(reinterpret_cast<void*>(entry.addr_), entry.size_);  // NOLINT(performance-no-int-to-ptr)
  });
}

}  // namespace simulator
