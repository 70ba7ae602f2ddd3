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
  std::vector<const Claim*> held;
};

template <class Items, class Conflicts>
bool any_pair(const Items& first, const Items& second, const Conflicts& conflicts) {
  return std::ranges::find_first_of(first, second, conflicts) != first.end();
}

}  // namespace

Claim::Claim(std::initializer_list<Use> uses) {
  std::ranges::copy_if(uses, std::back_inserter(uses_), &Use::mat);
  auto& [mutex, released, held] = per_process<Claims>();
  std::unique_lock lock(mutex);
  released.wait(lock, [this] { return is_free(); });
  held.push_back(this);
}

Claim::~Claim() {
  auto& [mutex, released, held] = per_process<Claims>();
  const std::scoped_lock lock(mutex);
  std::erase(held, this);
  released.notify_all();
}

bool Claim::is_free() {
  // A thread meets its own claim when freeing foreign memory runs Python code that uses a mat.
  const auto held_elsewhere = [this](const auto& conflicts) {
    return std::ranges::any_of(per_process<Claims>().held, [&](const Claim* other) {
      return other->thread_ != thread_ && conflicts(*other);
    });
  };
  const auto same_mat = [](Use a, Use b) { return a.mat == b.mat && (a.writes || b.writes); };
  if (held_elsewhere([&](const Claim& other) { return any_pair(uses_, other.uses_, same_mat); })) {
    return false;
  }
  // Only now is it safe to look at the mats.
  pixels_.clear();
  for (const auto [mat, writes] : uses_) {
    if (!mat->empty()) pixels_.emplace_back(mat->pixels_, writes);
  }
  return !held_elsewhere(
      [&](const Claim& other) { return any_pair(pixels_, other.pixels_, &Access::conflicts); });
}

}  // namespace warpbox::gpumat
