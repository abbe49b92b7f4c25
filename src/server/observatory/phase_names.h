// The five phases as traces and metrics name them, in the order of the dashboard.
#pragma once

#include <algorithm>
#include <array>

#include "base/phases.h"

namespace sluice::server {

struct NamedPhase {
  const char* name;
  double seconds;
};

// "other" is what the rest leave of `wall_s`.
inline std::array<NamedPhase, 5> named_phases(const PhaseTimes& times, double wall_s) {
  std::array<NamedPhase, 5> phases{{{"expert_wait", times[Phase::expert_wait]},
                                    {"expert_matmul", times[Phase::expert_matmul]},
                                    {"attention", times[Phase::attention]},
                                    {"lm_head", times[Phase::lm_head]},
                                    {"other", 0}}};
  for (const NamedPhase& phase : phases) {
    wall_s -= phase.seconds;
  }
  phases.back().seconds = std::max(wall_s, 0.0);
  return phases;
}

}  // namespace sluice::server
