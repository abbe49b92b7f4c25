// Shows a turn as it happens, and lets Ctrl-C end it.
#pragma once

#include <string_view>

#include "base/json.h"
#include "engine/plan.h"
#include "engine/turn.h"

namespace sluice {

void print_line(std::string_view line);
void print_json(const Json& value);

// Streams the answer to standard output, its reasoning to standard error, and a long prefill's progress to a terminal.
TurnEvents streaming_events();
// Ends the answer's line, and says where the time went.
void print_turn_end(const Turn& turn, const Plan& plan);

// While one exists, a first Ctrl-C is only noted. A second one ends the program as usual.
class InterruptWatch {
 public:
  InterruptWatch();
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;
  ~InterruptWatch();

  static bool interrupted();
};

}  // namespace sluice
