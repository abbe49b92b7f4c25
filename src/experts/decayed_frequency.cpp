#include "experts/decayed_frequency.h"

#include <algorithm>
#include <cmath>

namespace sluice {

DecayedFrequency::DecayedFrequency(int experts, double half_life_tokens)
    : heat_(experts), half_life_tokens_(half_life_tokens) {}

void DecayedFrequency::begin_step(int tokens) {
  const double counted = std::min<double>(tokens, half_life_tokens_);
  unit_ *= std::exp2(counted / half_life_tokens_);
  if (unit_ > 0x1p64) {
    for (double& heat : heat_) {
      heat /= unit_;
    }
    unit_ = 1;
  }
  use_ = unit_ * counted / tokens;
}

}  // namespace sluice
