// Turns SIGINT and SIGTERM into something that a thread can wait for.
#pragma once

#include <optional>

namespace sluice::server {

// One exists at a time.
class StopSignals {
 public:
  StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals() { release(); }

  // Returns once for each signal or `wake`, or after `limit_s`.
  static void wait(std::optional<int> limit_s);
  static void wake();
  // From now on a signal ends the process.
  static void release();
};

}  // namespace sluice::server
