// The frequencies of the rotary position encoding, with the scalings that stretch a model's context.
#pragma once

#include <vector>

#include "model/settings.h"

namespace sluice {

struct RotaryScaling {
  std::vector<float> frequencies;  // [width / 2], in radians per token
  std::vector<float> divisors;     // of the plain frequencies, for a scaling that GGUF has no settings for
  float magnitude = 1;
  int stretched_context = 0;  // where the scaling says how far it reaches
};

inline constexpr std::string_view usual_rope_prefix = "rope_parameters.";

// From the settings under `prefix`. Those under the usual one are published.
RotaryScaling rotary_scaling(const Settings& settings, std::string_view prefix, int width, float default_theta);

}  // namespace sluice
