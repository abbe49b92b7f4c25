#include "model/model.h"

namespace sluice {

Needs Model::needs() const {
  Needs needs{.limits = {.width = width}};
  for (const Block& block : blocks) {
    std::visit([&](const auto& kind) { kind.add_needs(needs); }, block);
  }
  return needs;
}

ModelSize Model::size() const {
  ModelSize size;
  for (const WeightSource& weight : weights) {
    size.parameters += weight.computed.empty() ? weight.stored.shape.weights() : 0;
    size.dense_bytes += weight.placed_shape().bytes();
  }
  size.active_parameters = size.parameters;
  // A token reads one row of the embedding, unless the head shares it.
  const bool tied = embedding.table.index == head.matrix.index;
  size.dense_bytes_per_token = size.dense_bytes - (tied ? 0 : weights[embedding.table.index].stored.shape.bytes());
  for (const Block& block : blocks) {
    if (const auto* routed = std::get_if<RoutedExperts>(&block)) {
      const ExpertLayer& layer = routed->experts;
      const uint64_t parameters = layer.gate.weights() + layer.up.weights() + layer.down.weights();
      const uint64_t bytes = bytes_of(experts[layer.index].front());
      size.parameters += parameters * layer.count;
      size.active_parameters += parameters * routed->router.chosen;
      size.expert_bytes += bytes * layer.count;
      size.expert_bytes_per_token += bytes * routed->router.chosen;
      size.experts += layer.count;
    }
  }
  return size;
}

}  // namespace sluice
