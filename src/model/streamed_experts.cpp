#include "model/streamed_experts.h"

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

}  // namespace

StreamedExperts::StreamedExperts(const Model& model, const Stage& stage, ExpertStore& expert_store,
                                 const RoutingHooks& hooks, float trade_margin)
    : StoredExperts(model, stage, expert_store, hooks) {
  if (trade_margin > 0) {
    trade_.emplace(trade_margin);
  }
}

// A large step reads most of a layer's experts whatever is traded. The guess at the next layer is revised too, so that
// nothing is read ahead only to be traded away.
ChoiceReviser* StreamedExperts::reviser(const RoutedExperts& block, int tokens) {
  const int layer = block.experts.index;
  const bool may_gain = trade_ && store.find_cached(layer, trade_->begin_layer(layer)) &&
                        tokens * block.router.chosen < block.experts.count;
  return may_gain ? &*trade_ : nullptr;
}

void StreamedExperts::mix(const RoutedExperts& block, MixExperts op, Pass& pass) {
  const int layer = block.experts.index;
  traded_ += trade_ ? trade_->take_traded() : 0;
  follow_guide(layer, op, pass.backend);
  const std::span<const int32_t> routed = observe(layer, op.routing, op.in.count);
  pass.backend.enter(Phase::expert_wait);
  ExpertLeases leases = store.acquire(layer, routed);
  pass.backend.enter(Phase::expert_matmul);
  if (const std::optional<Routing> guess = guess_next(layer, pass)) {
    store.prefetch(layer + 1, {guess->experts, static_cast<size_t>(op.in.count) * guess->chosen});
  }

  TimedFeed feed(leases, pass.backend);
  op.table = leases.table();
  op.feed = &feed;
  pass.backend.mix_experts(op);
}

}  // namespace sluice
