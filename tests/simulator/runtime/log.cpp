#include "runtime/log.h"

#include <cstdlib>
#include <sstream>
#include <string_view>
#include <utility>

#include "runtime/api.h"
#include "runtime/streams.h"

namespace simulator {
namespace {

// Has a lock of its own, so that reading it does not count as a use of CUDA.
struct Log {
  std::mutex mutex;
  bool recording = false;
  std::string operations, faults;  // a line each
  std::string handed_out;
};

const char* take(std::string Log::* lines) {
  Log& book = immortal<Log>();
  const std::scoped_lock lock(book.mutex);
  book.handed_out = std::exchange(book.*lines, {});
  return book.handed_out.c_str();
}

Settings settings_from_environment() {
  const auto is = [](const char* name, std::string_view value) {
    const char* given = std::getenv(name);
    return given != nullptr && given == value;
  };
  const Order order = is("SIMULATOR_ORDER", "forward")   ? Order::kForward
                      : is("SIMULATOR_ORDER", "reverse") ? Order::kReverse
                                                         : Order::kShuffled;
  return {order, is("SIMULATOR_MODE", "trace")};
}

}  // namespace

void log(Kind kind, const std::string& name, const Stream& stream, const Outcome& outcome) {
  Log& book = immortal<Log>();
  const std::scoped_lock lock(book.mutex);
  if (!book.recording) return;
  std::ostringstream line;
  line << name << '\t' << static_cast<int>(kind) << '\t' << stream.device << '\t' << stream.handle;
  for (const Traffic& traffic : {outcome.loads, outcome.stores}) {
    line << '\t' << traffic.requests << '\t' << traffic.sectors << '\t' << traffic.bytes;
  }
  book.operations += line.str() + '\n';
}

void log_fault(const std::string& reason) {
  Log& book = immortal<Log>();
  const std::scoped_lock lock(book.mutex);
  book.faults += reason + '\n';
}

Settings& settings() {
  static Settings current = settings_from_environment();
  return current;
}

SIMULATOR_EXPORT void simulator_record(bool on) {
  const std::scoped_lock lock(immortal<Log>().mutex);
  immortal<Log>().recording = on;
}
SIMULATOR_EXPORT const char* simulator_take_operations() { return take(&Log::operations); }
SIMULATOR_EXPORT const char* simulator_take_faults() { return take(&Log::faults); }
SIMULATOR_EXPORT bool simulator_exchange_trace(bool on) {
  return std::exchange(settings().trace, on);
}

}  // namespace simulator
