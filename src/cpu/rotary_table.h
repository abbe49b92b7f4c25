// The rotary position encoding on the CPU.
#pragma once

#include "backend/step.h"
#include "cpu/workspace.h"

namespace sluice::cpu {

// `angles` is [cosines, sines][width / 2].
void find_angles(const Rotary& rotary, int position, float* angles);
void rotate_by(const Rotary& rotary, const float* angles, float* head);

// Cosines and sines for each token of a step, which all layers with the same rotation share.
class RotaryTable {
 public:
  static uint64_t bytes_for(const StepLimits& limits);
  void reserve(const StepLimits& limits);
  void forget() { rotary_ = {}; }

  // Makes the table hold this step's angles, unless it does.
  void update(Workspace& work, const Rotary& rotary, std::span<const int> positions);
  void rotate(int row, float* head) const;

 private:
  Pages pages_;  // [tokens][cosines, sines][width / 2]
  Rotary rotary_;
};

}  // namespace sluice::cpu
