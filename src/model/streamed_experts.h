// Experts that come from the expert store, for a back end in host memory.
#pragma once

#include "model/expert_trade.h"
#include "model/stored_experts.h"

namespace sluice {

class StreamedExperts final : public StoredExperts {
 public:
  // With a `trade_margin` above 0, see ExpertTrade.
  StreamedExperts(const Model& model, const Stage& stage, ExpertStore& expert_store, const RoutingHooks& hooks,
                  float trade_margin = 0);

  ChoiceReviser* reviser(const RoutedExperts& block, int tokens) override;
  void mix(const RoutedExperts& block, MixExperts op, Pass& pass) override;
  // So far.
  uint64_t traded() const { return traded_; }

 private:
  std::optional<ExpertTrade> trade_;
  uint64_t traded_ = 0;
};

}  // namespace sluice
