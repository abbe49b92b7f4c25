// An ExpertFeed as awkward as its contract allows.
#pragma once

#include <random>
#include <span>
#include <vector>

#include "backend/operations.h"
#include "backend/reference.h"

namespace sluice::testing {

struct Expert {
  Weights gate;
  Weights up;
  Weights down;
  // Each is empty where there is none.
  std::vector<float> gate_bias;
  std::vector<float> up_bias;
  std::vector<float> down_bias;
};

// Hands out the routed experts a few at a time, in random order. A matrix is absent from the table until it is named,
// and is overwritten as soon as its lease ends.
class ShuffledFeed final : public ExpertFeed {
 public:
  ShuffledFeed(std::vector<Expert> experts, std::span<const int32_t> routed, ExpertWeights* table);

  bool next(ExpertArrivals& arrivals) override;

 private:
  // Removes between `least` and two experts from `from`, as far as it has any.
  std::vector<int> draw(std::vector<int>& from, size_t least);

  std::vector<Expert> experts_;
  ExpertWeights* table_;
  std::vector<int> unnamed_;
  std::vector<int> lacking_down_;
  std::vector<int> gate_up_;
  std::vector<int> down_;
  std::mt19937 random_{2};
};

}  // namespace sluice::testing
