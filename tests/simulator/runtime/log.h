// What tests can read: the operations on streams, and the faults. See ../__init__.py.
#pragma once

#include <string>

#include "runtime/simulator.h"

namespace simulator {

struct Stream;

void log(Kind kind, const std::string& name, const Stream& stream, const Outcome& outcome = {});
void log_fault(const std::string& reason);

}  // namespace simulator
