// Clocks, and the phases that a step's time is charged to.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <utility>

namespace sluice {

// Seconds on a clock that never steps back.
inline double now_s() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

enum class Phase { other, attention, expert_matmul, expert_wait, lm_head };

struct PhaseTimes {
  std::array<double, 5> seconds{};

  double& operator[](Phase phase) { return seconds[static_cast<size_t>(phase)]; }
  double operator[](Phase phase) const { return seconds[static_cast<size_t>(phase)]; }

  PhaseTimes& operator+=(const PhaseTimes& more) {
    for (size_t phase = 0; phase < seconds.size(); ++phase) {
      seconds[phase] += more.seconds[phase];
    }
    return *this;
  }
};

// Charges the host's time to whichever phase was entered last.
class PhaseClock {
 public:
  void enter(Phase phase) {
    const double now = now_s();
    times_[phase_] += now - since_s_;
    phase_ = phase;
    since_s_ = now;
  }

  // The times since the last call.
  PhaseTimes take() {
    enter(phase_);
    return std::exchange(times_, {});
  }

 private:
  PhaseTimes times_;
  Phase phase_ = Phase::other;
  double since_s_ = now_s();
};

}  // namespace sluice
