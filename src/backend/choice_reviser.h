// Lets whoever supplies the experts change a token's choice of them.
#pragma once

#include <span>

#include "backend/operations.h"

namespace sluice {

struct TokenChoice {
  Score score;
  std::span<const float> scores;  // [experts]; logits for softmax
  std::span<const float> merits;  // [experts]: what the router ranks by; -infinity for one that it may not choose
  std::span<int32_t> experts;     // [chosen], best first
  std::span<float> weights;       // [chosen], with their scales
  const float* expert_scales;     // [experts], or none
};

class ChoiceReviser {
 public:
  virtual ~ChoiceReviser() = default;
  // The experts stay distinct. Several threads may call it at once.
  virtual void revise(const TokenChoice& choice) = 0;
};

}  // namespace sluice
