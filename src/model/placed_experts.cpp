#include "model/placed_experts.h"

#include "model/placed_weights.h"

namespace sluice {

PlacedExperts::PlacedExperts(const Model& model, const Checkpoint& checkpoint, Backend& backend) {
  std::vector<ExpertWeights> table;
  for (const std::vector<StoredExpert>& layer : model.experts) {
    first_expert_.push_back(table.size());
    table.resize(table.size() + layer.size());
    // Part by part, which is the order of a file with stacked experts.
    constexpr std::array parts{&ExpertWeights::gate, &ExpertWeights::up, &ExpertWeights::down};
    for (size_t part = 0; part < parts.size(); ++part) {
      for (size_t index = 0; index < layer.size(); ++index) {
        table[first_expert_.back() + index].*parts[part] = place(backend, checkpoint, layer[index][part]).data;
      }
    }
  }
  table_ = backend.allocate(std::span(table).size_bytes());
  backend.upload(table_->data(), std::as_bytes(std::span(table)));
}

void PlacedExperts::mix(const RoutedExperts& block, MixExperts op, Pass& pass) {
  op.table = reinterpret_cast<const ExpertWeights*>(table_->data()) + first_expert_[block.experts.index];
  pass.backend.mix_experts(op);
}

}  // namespace sluice
