#include "experts/eviction_policy.h"

#include <algorithm>
#include <cmath>

namespace sluice {
namespace {

// Stops short of the subnormal numbers, which are slow.
float faded(float average, float fade) { return average > 1e-20F ? average * fade : 0; }

}  // namespace

EvictionPolicy::EvictionPolicy(const std::vector<int>& experts_by_layer, const EvictionSettings& settings)
    : settings_(settings),
      layers_(static_cast<int>(experts_by_layer.size())),
      discount_per_layer_(settings.wait_discount / static_cast<float>(layers_)) {
  for (int layer = 0; layer < layers_; ++layer) {
    uses_.insert(uses_.end(), experts_by_layer[layer], {.layer = layer});
  }
  begin_step(1);
}

void EvictionPolicy::begin_step(int tokens) {
  const auto count = static_cast<float>(tokens);
  const float counted = std::min(count, settings_.half_life_tokens);
  const float lasting_fade = std::exp2(-counted / settings_.half_life_tokens);
  const float recent_fade = std::exp2(-counted);
  for (Uses& uses : uses_) {
    uses.lasting = faded(uses.lasting, lasting_fade);
    uses.recent = faded(uses.recent, recent_fade);
  }
  one_use_ = {(1 - settings_.recent_share) * (1 - lasting_fade) / count,
              settings_.recent_share * (1 - recent_fade) / count};
}

void EvictionPolicy::record(int expert) {
  Uses& uses = uses_[expert];
  uses.lasting += one_use_.lasting;
  uses.recent += one_use_.recent;
  layer_ = uses.layer;
}

}  // namespace sluice
