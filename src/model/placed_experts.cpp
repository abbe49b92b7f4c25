#include "model/placed_experts.h"

#include "model/placed_weights.h"

namespace sluice {

PlacedExperts::PlacedExperts(const Model& model, const Checkpoint& checkpoint, Backend& backend)
    : backend_(backend),
      ends_model_(model.blocks.back().routed() != nullptr),
      most_chosen_(model.needs().limits.chosen_experts) {
  std::vector<ExpertWeights> table;
  for (const std::vector<StoredExpert>& layer : model.experts) {
    first_expert_.push_back(table.size());
    table.resize(table.size() + layer.size());
    // Part by part, which is the order of a file with stacked experts.
    constexpr std::array parts{&ExpertWeights::gate, &ExpertWeights::up, &ExpertWeights::down};
    for (size_t part = 0; part < parts.size(); ++part) {
      for (size_t index = 0; index < layer.size(); ++index) {
        if (const StoredMatrix& stored = layer[index][part]; stored.shape.rows > 0) {
          table[first_expert_.back() + index].*parts[part] =
              place(backend, checkpoint, WeightSource::of_file(stored)).data;
        }
      }
    }
  }
  table_ = backend.allocate(std::span(table).size_bytes(), "expert table");
  backend.upload(table_->data(), std::as_bytes(std::span(table)));
  for (const RoutedExperts* routed : model.routed_blocks(model.whole())) {
    chosen_.push_back(routed->router.chosen);
  }
  routing_ = backend.allocate(sizeof(int32_t) * chosen_.size() * stride_for(most_kept_tokens), "routing");
}

int PlacedExperts::stride_for(int tokens) const {
  return round_up(tokens * most_chosen_, Pass::alignment / sizeof(int32_t));
}

// The place depends only on the step's number of tokens, as a recorded step requires.
int32_t* PlacedExperts::keep_routing(const RoutedExperts& block, int tokens) {
  if (block.experts.index == 0) {
    step_tokens_ = tokens;
  }
  if (step_tokens_ > most_kept_tokens) {
    return nullptr;
  }
  return reinterpret_cast<int32_t*>(routing_->data()) + ptrdiff_t{block.experts.index} * stride_for(step_tokens_);
}

void PlacedExperts::show_routing(int tokens, int last_rows, const RoutingObserver& observer) {
  if (tokens > most_kept_tokens) {
    return;
  }
  const size_t stride = stride_for(tokens);
  downloaded_.resize(chosen_.size() * stride);
  backend_.download(std::as_writable_bytes(std::span(downloaded_)), routing_->data());
  for (int layer = 0; layer < std::ssize(chosen_); ++layer) {
    const size_t rows = ends_model_ && layer + 1 == std::ssize(chosen_) ? last_rows : tokens;
    if (rows > 0) {
      observer(layer, std::span(downloaded_).subspan(layer * stride, rows * chosen_[layer]));
    }
  }
}

void PlacedExperts::mix(const RoutedExperts& block, MixExperts op, Pass& pass) {
  op.table = reinterpret_cast<const ExpertWeights*>(table_->data()) + first_expert_[block.experts.index];
  pass.backend.mix_experts(op);
}

}  // namespace sluice
