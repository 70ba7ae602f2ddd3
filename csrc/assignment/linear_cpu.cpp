// linear_assignment on the CPU. A thread solves one whole problem at a time.
#include <algorithm>
#include <cstdint>

#include "assignment/cpu_solver.h"
#include "assignment/jobs.h"
#include "core/cpu/workers.h"

namespace warpbox {

void run(Cpu cpu, const LinearAssignment& job) {
  const int64_t queries = job.cost.items.size[1];
  const int64_t targets = job.cost.items.size[2];
  visit_real(job.cost.items.dtype, [&]<class Real>(Real) {
    share_out(cpu, job.cost.count(), queries * targets, [&] {
      return [&job, targets, solver = Solver<Real>(cpu, targets, queries)](int64_t problem) {
        const int64_t count = job.counts ? indices_of(job.counts[problem])[0] : targets;
        const int* found = solver.solve(job.cost[problem].transposed().sliced(0, 0, count));
        int64_t* result = job.queries.at<int64_t>(problem);
        std::fill_n(std::copy_n(found, count, result), targets - count, -1);
      };
    });
  });
}

}  // namespace warpbox
