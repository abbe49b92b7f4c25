// Experts that all live in a back end's own memory, so that it routes without the host.
#pragma once

#include <memory>

#include "model/model.h"

namespace sluice {

class PlacedExperts final : public ExpertSupply {
 public:
  // The routing of a larger step is not kept.
  static constexpr int most_kept_tokens = 256;

  PlacedExperts(const Model& model, const Checkpoint& checkpoint, Backend& backend);

  int32_t* keep_routing(const RoutedExperts& block, int tokens) override;
  void mix(const RoutedExperts& block, MixExperts op, Pass& pass) override;

  // Downloads the routing of the last step, which had `tokens`, of which `last_rows` reached the model's last block.
  void show_routing(int tokens, int last_rows, const RoutingObserver& observer);

 private:
  int stride_for(int tokens) const;

  Backend& backend_;
  std::vector<size_t> first_expert_;  // [layers]
  std::unique_ptr<Buffer> table_;     // [all experts] of ExpertWeights
  std::vector<int> chosen_;           // [layers]
  bool ends_model_;                   // the last layer is the model's last block
  int most_chosen_;
  int step_tokens_ = 0;              // of the step that was issued last, which need not be the one that ran last
  std::unique_ptr<Buffer> routing_;  // [layers, stride]: as close as a step allows, so that one small copy fetches it
  std::vector<int32_t> downloaded_;
};

}  // namespace sluice
