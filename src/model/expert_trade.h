// The opt-in trade of exactness for speed: a cached expert stands in for a missing one whose score is hardly better.
#pragma once

#include <array>
#include <atomic>
#include <span>

#include "backend/choice_reviser.h"

namespace sluice {

class ExpertTrade final : public ChoiceReviser {
 public:
  // `margin` is the share of a token's routing weight that one replacement may give up.
  explicit ExpertTrade(float margin) : margin_(margin) {}

  // Starts on a layer. The caller says there which of its experts are cached.
  std::span<bool> begin_layer(int layer);
  // A token always keeps its best expert.
  void revise(const TokenChoice& choice) override;
  // Since the layer began, or the last call.
  int take_traded() { return traded_.exchange(0); }

 private:
  // The cached expert of the most merit that the token has not chosen, or -1.
  int best_spare(const TokenChoice& choice) const;

  float margin_;
  float layer_margin_ = 0;
  std::array<bool, expert_limit> is_cached_{};
  std::atomic<int> traded_{0};
};

}  // namespace sluice
