// The emulated kernels as a library that takes the operators' jobs (see adapter/execute.h).
#include <cstring>
#include <map>
#include <memory>
#include <new>
#include <string>
#include <typeinfo>
#include <vector>

#include "core/job.h"
#include "core/portability.h"
#include "grid.h"
#include "trace.h"

namespace {

using Runner = void (*)(warpbox::Cuda, const void* job);

std::map<std::string, Runner>& runners() {
  static std::map<std::string, Runner> by_job_type;
  return by_job_type;
}

template <class Job>
bool add_runner() {
  const Runner runner = [](warpbox::Cuda cuda, const void* job) {
    run(cuda, *static_cast<const Job*>(job));
  };
  return runners().emplace(typeid(Job).name(), runner).second;
}

// Filled with NaNs, so that reading it before writing shows.
class PoisonedScratch final : public warpbox::Scratch {
  static constexpr std::align_val_t kAlignment{64};
  struct Free {
    void operator()(void* block) const { operator delete(block, kAlignment); }
  };

  void* allocate_bytes(size_t bytes) override {
    return std::memset(blocks_.emplace_back(operator new(bytes, kAlignment)).get(), 0xFF, bytes);
  }

  std::vector<std::unique_ptr<void, Free>> blocks_;
};

int multiprocessors = 0;

}  // namespace

// Declaring a job's kernels here also registers its CUDA one.
#undef WARPBOX_DECLARE_KERNELS
#define WARPBOX_DECLARE_KERNELS(Job) \
  void run(Cuda, const Job&);        \
  [[maybe_unused]] const bool k##Job##Added = add_runner<Job>()

#include "boxes/jobs.h"

extern "C" {

WARPBOX_EXPORT void emulator_run(const char* job_type, const void* job) {
  PoisonedScratch scratch;
  runners().at(job_type)({&scratch, nullptr, multiprocessors}, job);
}

WARPBOX_EXPORT void emulator_configure(int order, int multiprocessor_count) {
  emulator::set_order(static_cast<emulator::Order>(order));
  multiprocessors = multiprocessor_count;
}

WARPBOX_EXPORT void emulator_take_totals(emulator::trace::Totals* totals) {
  *totals = emulator::trace::take_totals();
}

}  // extern "C"
