// The eviction policy: an expert is as hot as its uses, each fading by half every so many tokens.
#pragma once

#include <vector>

namespace sluice {

// Pure bookkeeping, which a routing trace can drive. Experts are numbered across all layers, and keep their heat while
// they are out of the cache. Unlike LRU, it still hits when the cache is smaller than one token's experts.
class DecayedFrequency {
 public:
  static constexpr double default_half_life_tokens = 32;

  explicit DecayedFrequency(int experts, double half_life_tokens = default_half_life_tokens);

  // Starts a step. One of many tokens counts as no more than a half-life, so a prefill cannot wipe out what decode
  // has learnt.
  void begin_step(int tokens);
  // That many of the step's tokens chose this expert.
  void record(int expert, int tokens = 1) { heat_[expert] += tokens * use_; }

  // The coldest expert is evicted first.
  bool colder(int a, int b) const { return heat_[a] < heat_[b]; }

 private:
  // Old uses are never faded: new ones count for more instead, which orders the experts the same way.
  std::vector<double> heat_;
  double half_life_tokens_;
  double unit_ = 1;
  double use_ = 1;
};

}  // namespace sluice
