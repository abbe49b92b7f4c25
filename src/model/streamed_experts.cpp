#include "model/streamed_experts.h"

#include <utility>

namespace sluice {
namespace {

// Charges the time in which compute stands still to Phase::expert_wait.
class TimedFeed final : public ExpertFeed {
 public:
  TimedFeed(ExpertFeed& feed, Backend& backend) : feed_(feed), backend_(backend) {}

  bool next(ExpertArrivals& arrivals) override {
    backend_.enter(Phase::expert_wait);
    const bool more = feed_.next(arrivals);
    backend_.enter(Phase::expert_matmul);
    return more;
  }

 private:
  ExpertFeed& feed_;
  Backend& backend_;
};

std::span<const int32_t> chosen_experts(const Routing& routing, int tokens) {
  return {routing.experts, static_cast<size_t>(tokens) * routing.chosen};
}

}  // namespace

StreamedExperts::StreamedExperts(const Model& model, ExpertStore& store) : store_(store) {
  for (const Block& block : model.blocks) {
    if (const auto* routed = std::get_if<RoutedExperts>(&block)) {
      blocks_.push_back(routed);
    }
  }
}

void StreamedExperts::mix(const RoutedExperts& block, MixExperts op, Pass& pass) {
  const int layer = block.experts.index;
  const std::span<const int32_t> routed = chosen_experts(op.routing, op.in.count);
  if (observer_) {
    observer_(layer, routed);
  }
  pass.backend.enter(Phase::expert_wait);
  ExpertLeases leases = store_.acquire(layer, routed);
  pass.backend.enter(Phase::expert_matmul);
  look_ahead(layer + 1, pass);

  TimedFeed feed(leases, pass.backend);
  op.table = leases.table();
  op.feed = &feed;
  pass.backend.mix_experts(op);
}

// The residual changes little from layer to layer, so the next router, applied now, names most of its experts.
void StreamedExperts::look_ahead(int layer, Pass& pass) {
  const uint64_t misses = store_.counts().misses;
  layers_since_miss_ = std::exchange(misses_, misses) == misses ? layers_since_miss_ + 1 : 0;
  const bool cache_suffices = layers_since_miss_ > blocks_.size() / 4;
  if (!cache_suffices && layer < std::ssize(blocks_) - (pass.last_has_all_rows ? 0 : 1)) {
    store_.prefetch(layer, chosen_experts(blocks_[layer]->route(pass).routing, pass.residual.count));
  }
}

}  // namespace sluice
