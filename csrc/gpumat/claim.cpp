#include "gpumat/claim.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "gpumat/per_process.h"

namespace warpbox::gpumat {
namespace {

struct Claims {
  std::mutex mutex;
  std::condition_variable released;
  std::vector<const Claim*> queue;  // held or waiting, the oldest first
};

template <class Items, class Conflicts>
bool any_pair(const Items& first, const Items& second, const Conflicts& conflicts) {
  return std::ranges::find_first_of(first, second, conflicts) != first.end();
}

}  // namespace

Claim::Claim(std::initializer_list<Use> uses) {
  std::ranges::copy_if(uses, std::back_inserter(uses_), &Use::mat);
  auto& [mutex, released, queue] = per_process<Claims>();
  std::unique_lock lock(mutex);
  queue.push_back(this);
  released.wait(lock, [this] { return is_free(); });
  held_ = true;
}

Claim::~Claim() {
  auto& [mutex, released, queue] = per_process<Claims>();
  const std::scoped_lock lock(mutex);
  std::erase(queue, this);
  released.notify_all();
}

bool Claim::is_free() {
  const std::vector<const Claim*>& queue = per_process<Claims>().queue;
  // A thread has two claims when freeing foreign memory runs Python code that uses a mat. The
  // second must not wait for the first, nor for those that wait for the first.
  const auto is_own = [this](const Claim* other) { return other->thread_ == thread_; };
  const bool nested = std::ranges::count_if(queue, is_own) > 1;
  const auto must_wait = [&](const auto& conflicts) {
    bool older = !nested;
    return std::ranges::any_of(queue, [&](const Claim* other) {
      older &= other != this;
      return !is_own(other) && (other->held_ || older) && conflicts(*other);
    });
  };
  const auto same_mat = [](Use a, Use b) { return a.mat == b.mat && (a.writes || b.writes); };
  if (must_wait([&](const Claim& other) { return any_pair(uses_, other.uses_, same_mat); })) {
    return false;
  }
  // Only now is it safe to look at the mats.
  pixels_.clear();
  for (const auto [mat, writes] : uses_) {
    if (!mat->empty()) pixels_.emplace_back(mat->pixels_, writes);
  }
  return !must_wait(
      [&](const Claim& other) { return any_pair(pixels_, other.pixels_, &Access::conflicts); });
}

}  // namespace warpbox::gpumat
