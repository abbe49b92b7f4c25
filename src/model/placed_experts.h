// Experts that all live in a back end's own memory, so that it routes without the host.
#pragma once

#include <memory>

#include "model/model.h"

namespace sluice {

class PlacedExperts final : public ExpertSupply {
 public:
  PlacedExperts(const Model& model, const Checkpoint& checkpoint, Backend& backend);

  void mix(const RoutedExperts& block, MixExperts op, Pass& pass) override;

 private:
  std::vector<size_t> first_expert_;  // [layers]
  std::unique_ptr<Buffer> table_;     // [all experts] of ExpertWeights
};

}  // namespace sluice
