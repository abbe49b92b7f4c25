#include "backend/shuffled_feed.h"

#include <algorithm>
#include <set>
#include <utility>

namespace sluice::testing {

ShuffledFeed::ShuffledFeed(std::vector<Expert> experts, std::span<const int32_t> routed, ExpertWeights* table)
    : experts_(std::move(experts)), table_(table) {
  const std::set<int> distinct(routed.begin(), routed.end());
  unnamed_.assign(distinct.begin(), distinct.end());
}

bool ShuffledFeed::next(ExpertArrivals& arrivals) {
  for (const int expert : down_) {
    for (Weights* weights : {&experts_[expert].gate, &experts_[expert].up, &experts_[expert].down}) {
      std::ranges::fill(weights->stored, std::byte{0xFF});
    }
    table_[expert] = {};
  }
  gate_up_ = draw(unnamed_, lacking_down_.empty() ? 1 : 0);
  for (const int expert : gate_up_) {
    table_[expert].gate = experts_[expert].gate.stored.data();
    table_[expert].up = experts_[expert].up.stored.data();
    lacking_down_.push_back(expert);
  }
  down_ = draw(lacking_down_, gate_up_.empty() ? 1 : 0);
  for (const int expert : down_) {
    table_[expert].down = experts_[expert].down.stored.data();
  }
  arrivals = {gate_up_, down_};
  return !gate_up_.empty() || !down_.empty();
}

std::vector<int> ShuffledFeed::draw(std::vector<int>& from, size_t least) {
  std::ranges::shuffle(from, random_);
  const size_t count = std::min(from.size(), std::max<size_t>(least, random_() % 3));
  std::vector<int> drawn(from.end() - static_cast<ptrdiff_t>(count), from.end());
  from.resize(from.size() - count);
  return drawn;
}

}  // namespace sluice::testing
