// Fixtures that run a test on each back end: every instruction set of this processor, and CUDA.
#pragma once

#include <optional>
#include <string>

#include <gtest/gtest.h>

#include "backend/trials.h"

namespace sluice::testing {

// The relative error of a product whose activations are rounded to 8 bits.
inline constexpr double eight_bit_tolerance = 1.2e-2;

// The parameter is "cuda" or the name of an instruction set.
class EveryBackend : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  Rig& rig() { return *rig_; }
  // The relative error allowed in one product with weights of `type`.
  static double tolerance(TensorType type);

 private:
  std::optional<Rig> rig_;
};

class EveryInstructionSet : public ::testing::TestWithParam<std::string> {
 protected:
  // Rigs are seeded alike, so two that run the same trial see the same inputs.
  static Rig new_rig(int threads);
};

}  // namespace sluice::testing
