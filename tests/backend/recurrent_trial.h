// Runs a recurrent operation over several steps and sequences, against its formula in double precision.
#pragma once

#include <vector>

#include "backend/recurrent_operations.h"
#include "backend/rig.h"

namespace sluice::testing {

// [step][sequence]: the number of new tokens; with 0 the sequence sits that step out.
using Schedule = std::vector<std::vector<int>>;

struct ConvolutionTrial {
  int channels = 48;
  int taps = tap_limit;
  bool bias = false;
  bool gated = false;  // on both sides, in place of the activation
};

struct ScanTrial {
  ScanRule rule = ScanRule::gated_delta;
  ScanShape shape;
};

// Slots are scattered, and full of NaN to begin with. The inputs depend on the trial, the sequence and the position
// alone, and the outcome lists one sequence after another, so two schedules' outcomes can be compared.
Outcome try_convolution(Rig& rig, const ConvolutionTrial& trial, const Schedule& schedule);
Outcome try_scan(Rig& rig, const ScanTrial& trial, const Schedule& schedule);

}  // namespace sluice::testing
