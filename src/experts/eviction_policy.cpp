#include "experts/eviction_policy.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/sizes.h"

namespace sluice {
namespace {

constexpr float most_habit_tokens = 4096;
// Each layer that is routed says more of a token, but a prediction after every one gains next to nothing over this.
constexpr int predictions_per_token = 4;

// Stops short of the subnormal numbers, which are slow.
float faded(float average, float fade) { return average > 1e-20F ? average * fade : 0; }

}  // namespace

EvictionPolicy::EvictionPolicy(const std::vector<int>& experts_by_layer, const EvictionSettings& settings)
    : settings_(settings),
      layers_(static_cast<int>(experts_by_layer.size())),
      lasting_share_(1 - settings.recent_share - settings.this_token_share - settings.next_token_share),
      discount_per_layer_(settings.wait_discount / static_cast<float>(layers_)),
      history_(std::accumulate(experts_by_layer.begin(), experts_by_layer.end(), 0)) {
  for (int layer = 0; layer < layers_; ++layer) {
    uses_.insert(uses_.end(), experts_by_layer[layer], {.layer = layer});
  }
  weigh_step(1);
  one_use_.habit = 0;  // what is used before any step is only being loaded
}

void EvictionPolicy::weigh_step(int tokens) {
  const auto count = static_cast<float>(tokens);
  const float counted = std::min(count, settings_.half_life_tokens);
  const float habit_fade = habit_tokens_ / (habit_tokens_ + counted);
  const float lasting_fade = std::exp2(-counted / settings_.half_life_tokens);
  const float recent_fade = std::exp2(-counted);
  for (Uses& uses : uses_) {
    uses.habit = faded(uses.habit, habit_fade);
    uses.lasting = faded(uses.lasting, lasting_fade);
    uses.recent = faded(uses.recent, recent_fade);
  }
  one_use_ = {(1 - habit_fade) / count, (1 - lasting_fade) / count, (1 - recent_fade) / count};
}

void EvictionPolicy::begin_step(int tokens, bool may_be_evicted) {
  weigh_step(tokens);
  habit_tokens_ =
      std::min(habit_tokens_ + std::min(static_cast<float>(tokens), settings_.half_life_tokens), most_habit_tokens);
  const bool remembers = tokens == 1 && may_be_evicted && settings_.this_token_share + settings_.next_token_share > 0;
  if (remembers) {
    history_.begin_token();
  } else if (is_remembered_) {
    history_.drop_prediction();
  }
  is_remembered_ = remembers;
  next_prediction_layer_ = 1;
  ++revision_;
}

void EvictionPolicy::record(int expert) {
  Uses& uses = uses_[expert];
  if (is_remembered_) {
    if (uses.layer >= next_prediction_layer_) {
      history_.predict();
      next_prediction_layer_ = uses.layer + ceil_div(layers_, predictions_per_token);
      ++revision_;
    }
    history_.record(expert);
  }
  uses.habit += one_use_.habit;
  uses.lasting += one_use_.lasting;
  uses.recent += one_use_.recent;
  layer_ = uses.layer;
}

std::vector<float> EvictionPolicy::habits() const {
  std::vector<float> habits(uses_.size());
  std::ranges::transform(uses_, habits.begin(), [](const Uses& uses) { return std::min(uses.habit, 1.0F); });
  return habits;
}

// They count for a quarter of a full memory, so that a new kind of work soon shows in them.
void EvictionPolicy::resume(std::span<const float> habits) {
  for (size_t expert = 0; expert < uses_.size(); ++expert) {
    uses_[expert].habit = uses_[expert].lasting = habits[expert];
  }
  habit_tokens_ = most_habit_tokens / 4;
  ++revision_;
}

}  // namespace sluice
