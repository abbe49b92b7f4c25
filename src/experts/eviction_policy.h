// Which expert to evict: the one whose uses, fading with age, promise the least for the room that it takes.
#pragma once

#include <vector>

namespace sluice {

// With the last two at 0, this is plain decayed frequency.
struct EvictionSettings {
  float half_life_tokens = 32;
  // The part of an expert's heat that comes from the last token or two, whose experts the next one often shares.
  float recent_share = 0.2F;
  // An expert whose layer has just run must keep its slot for a whole token before it can be hit. It loses this part
  // of its heat, and one whose layer comes next loses none.
  float wait_discount = 0.5F;
};

// Pure bookkeeping, which a routing trace can drive. Experts are numbered across all layers, and keep their heat while
// they are out of the cache. Unlike LRU, it still hits when the cache is smaller than one token's experts.
class EvictionPolicy {
 public:
  explicit EvictionPolicy(const std::vector<int>& experts_by_layer, const EvictionSettings& settings = {});

  // A step of many tokens counts as no more than a half-life, so a prefill cannot wipe out what decode has learnt.
  void begin_step(int tokens);
  // One of the step's tokens chose this expert, whose layer is therefore the one at hand.
  void record(int expert);

  // The lowest goes first.
  float heat(int expert) const {
    const Uses& uses = uses_[expert];
    const int layers_to_wait = uses.layer - layer_ - 1 + (uses.layer > layer_ ? 0 : layers_);
    return (uses.lasting + uses.recent) * (1 - discount_per_layer_ * static_cast<float>(layers_to_wait));
  }

 private:
  // Moving averages of the share of tokens that chose an expert, each times its part in the heat.
  struct Uses {
    float lasting = 0;
    float recent = 0;
    int layer = 0;
  };

  EvictionSettings settings_;
  int layers_;
  float discount_per_layer_;
  std::vector<Uses> uses_;
  Uses one_use_;
  int layer_ = 0;
};

}  // namespace sluice
