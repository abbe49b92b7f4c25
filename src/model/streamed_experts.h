// Experts that come from the expert store, for a back end in host memory.
#pragma once

#include "experts/expert_store.h"
#include "model/model.h"

namespace sluice {

class StreamedExperts final : public ExpertSupply {
 public:
  StreamedExperts(const Model& model, ExpertStore& store);

  void observe(RoutingObserver observer) { observer_ = std::move(observer); }
  void mix(const RoutedExperts& block, MixExperts op, Pass& pass) override;

 private:
  void look_ahead(int layer, Pass& pass);

  ExpertStore& store_;
  std::vector<const RoutedExperts*> blocks_;  // [layers]
  RoutingObserver observer_;
  uint64_t misses_ = 0;
  size_t layers_since_miss_ = 0;
};

}  // namespace sluice
