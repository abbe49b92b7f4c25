// The frequencies of the rotary position encoding, with the scalings that stretch a model's context.
#pragma once

#include <vector>

#include "model/settings.h"

namespace sluice {

struct RotaryScaling {
  std::vector<float> frequencies;  // [width / 2], in radians per token
  float magnitude = 1;
  int stretched_context = 0;  // where the scaling says how far it reaches
};

RotaryScaling rotary_scaling(const Settings& settings, int width, float default_theta);

}  // namespace sluice
