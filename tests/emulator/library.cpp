// The emulated kernels as a library that takes the operators' jobs (see adapter/execute.h).
#include <cstring>
#include <map>
#include <string>
#include <typeinfo>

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
#ifdef EMULATOR_SANITIZE
    if (cuda.multiprocessors == 0)
      return run(warpbox::Portable{cuda.workspace}, *static_cast<const Job*>(job));
#endif
    run(cuda, *static_cast<const Job*>(job));
  };
  return runners().emplace(typeid(Job).name(), runner).second;
}

// Fills memory with NaNs, so that reading it before writing shows.
class PoisonedWorkspace final : public warpbox::Workspace {
  template <int kRank>
  using View = const warpbox::View<kRank>&;

 public:
  explicit PoisonedWorkspace(Workspace* real) : real_(real) {}

  void* allocate_bytes(size_t bytes) override {
    void* data = real_->allocate_bytes(bytes);
    return bytes == 0 ? data : std::memset(data, 0xFF, bytes);
  }
  void copy(View<3> from, View<3> to) override { real_->copy(from, to); }
  void multiply(View<2> a, View<2> b, View<2> product) override { real_->multiply(a, b, product); }
  void multiply_add(View<2> a, View<2> b, View<2> sum) override { real_->multiply_add(a, b, sum); }
  void sort(View<1> keys, void* sorted, int64_t* order) override {
    real_->sort(keys, sorted, order);
  }

 private:
  Workspace* real_;
};

int multiprocessors = 0;

}  // namespace

// Declaring a job's kernels here also registers them.
#undef WARPBOX_DECLARE_KERNELS
#define WARPBOX_DECLARE_KERNELS(Job) \
  void run(Portable, const Job&);    \
  void run(Cuda, const Job&);        \
  [[maybe_unused]] const bool k##Job##Added = add_runner<Job>()

#include "boxes/jobs.h"
#include "denoise/jobs.h"
#include "flex/jobs.h"
#include "image/jobs.h"
#include "knn/jobs.h"

extern "C" {

WARPBOX_EXPORT void emulator_run(const char* job_type, const void* job, warpbox::Workspace* real) {
  PoisonedWorkspace workspace(real);
  runners().at(job_type)({&workspace, nullptr, multiprocessors}, job);
}

WARPBOX_EXPORT void emulator_configure(int order, int multiprocessor_count) {
  emulator::set_order(static_cast<emulator::Order>(order));
  multiprocessors = multiprocessor_count;
}

WARPBOX_EXPORT void emulator_take_totals(emulator::trace::Totals* totals) {
  *totals = emulator::trace::take_totals();
}

}  // extern "C"
