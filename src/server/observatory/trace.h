// The journal in Chrome's trace event format, which Perfetto loads.
#pragma once

#include <string_view>

#include "base/function_ref.h"
#include "server/observatory/journal.h"

namespace sluice::server {

// Gives `write` the trace in pieces of some tens of KiB. Its times count from `origin_s`; a running turn ends at
// `end_s`.
void write_trace(const Turns& turns, const std::deque<LoggedStep>& steps, double origin_s, double end_s,
                 FunctionRef<void(std::string_view piece)> write);

}  // namespace sluice::server
