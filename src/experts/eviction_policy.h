// Which expert to evict: the one whose past uses, and those of tokens like the one at hand, promise the least for the
// room that it takes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "experts/routing_history.h"

namespace sluice {

// The shares are parts of an expert's heat. The rest is its decayed frequency.
struct EvictionSettings {
  float half_life_tokens = 32;
  // From the last token or two, whose experts the next one often shares.
  float recent_share = 0.15F;
  // From the RoutingHistory's chances.
  float this_token_share = 0.2F;
  float next_token_share = 0.3F;
  // An expert whose layer has just run must keep its slot for a whole token before it can be hit. It loses this part
  // of its heat, and one whose layer comes next loses none.
  float wait_discount = 0.5F;

  // Without the history. A GPU's cache pays over PCIe for each change of rank, and so wants a steadier heat.
  static EvictionSettings beside_gpu() { return {.recent_share = 0.2F, .this_token_share = 0, .next_token_share = 0}; }
  static EvictionSettings decayed_frequency(float half_life_tokens) { return {half_life_tokens, 0, 0, 0, 0}; }
};

// Pure bookkeeping, which a routing trace can drive. Experts are numbered across all layers, and keep their heat while
// they are out of the cache. Unlike LRU, it still hits when the cache is smaller than one token's experts.
class EvictionPolicy {
 public:
  explicit EvictionPolicy(const std::vector<int>& experts_by_layer, const EvictionSettings& settings = {});

  // A step of many tokens counts as no more than a half-life, so a prefill cannot wipe out what decode has learnt.
  // Only a step of one token is compared with the history, and only if anything `may_be_evicted`.
  void begin_step(int tokens, bool may_be_evicted = true);
  // One of the step's tokens chose this expert, whose layer is therefore the one at hand.
  void record(int expert);

  // From 0 to 1. The lowest goes first.
  float heat(int expert) const {
    const Uses& uses = uses_[expert];
    const RoutingHistory::Chances& chances = history_.chances(expert);
    const bool is_ahead = uses.layer > layer_;
    const float promise = lasting_share_ * uses.lasting + settings_.recent_share * uses.recent +
                          settings_.next_token_share * chances.next_token +
                          (is_ahead ? settings_.this_token_share * chances.this_token : 0);
    const int layers_to_wait = uses.layer - layer_ - 1 + (is_ahead ? 0 : layers_);
    return promise * (1 - discount_per_layer_ * static_cast<float>(layers_to_wait));
  }
  // Changes whenever the order of heat may have within a layer other than the one at hand.
  uint64_t revision() const { return revision_; }

  // The share of the last few thousand tokens that chose an expert, which is worth keeping for another run.
  float habit(int expert) const { return uses_[expert].habit; }
  std::vector<float> habits() const;
  void resume(std::span<const float> habits);

 private:
  // Moving averages of the share of tokens that chose an expert.
  struct Uses {
    float habit = 0;
    float lasting = 0;
    float recent = 0;
    int layer = 0;
  };

  void weigh_step(int tokens);

  EvictionSettings settings_;
  int layers_;
  float lasting_share_;
  float discount_per_layer_;
  std::vector<Uses> uses_;
  Uses one_use_;
  float habit_tokens_ = 0;  // that the habits stand for
  RoutingHistory history_;
  bool is_remembered_ = false;  // the step at hand
  int next_prediction_layer_ = 0;
  int layer_ = 0;
  uint64_t revision_ = 0;
};

}  // namespace sluice
