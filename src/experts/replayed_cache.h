// An expert cache with no memory and no disk, which counts what a recorded routing would miss.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace sluice {

struct ReplayedLayer {
  int experts = 0;
  uint64_t expert_bytes = 0;
};

// It evicts the expert with the lowest `policy.heat(expert)`. Experts are numbered across all layers. The caller drives
// the policy, so one policy serves caches of many sizes.
//
// The order of heat within a layer may change only when that layer is served, or with `policy.revision()`. Each layer's
// coldest expert is therefore remembered, and an eviction looks at one layer's experts, not at the whole cache.
template <class Policy>
class ReplayedCache {
 public:
  ReplayedCache(std::span<const ReplayedLayer> layers, uint64_t capacity_bytes, const Policy& policy)
      : policy_(policy), capacity_bytes_(capacity_bytes) {
    for (const ReplayedLayer& shape : layers) {
      layers_.push_back({shape, static_cast<int>(states_.size())});
      states_.resize(states_.size() + shape.experts, State::absent);
    }
  }

  // Fills an empty cache with experts that nothing speaks for, the same number from each layer.
  void fill() {
    const int most =
        std::ranges::max(layers_, {}, [](const Layer& layer) { return layer.shape.experts; }).shape.experts;
    for (int index = 0; index < most; ++index) {
      for (Layer& layer : layers_) {
        if (index < layer.shape.experts && used_bytes_ + layer.shape.expert_bytes <= capacity_bytes_) {
          admit(layer, layer.first + index);
        }
      }
    }
  }

  // Takes one layer's distinct experts, which the policy has just seen, and returns how many were missing. None of them
  // makes way for another.
  int serve(int layer_index, std::span<const int> experts) {
    if (std::exchange(revision_, policy_.revision()) != policy_.revision()) {
      std::ranges::for_each(layers_, [](Layer& layer) { layer.coldest = unknown; });
    }
    Layer& layer = layers_[layer_index];
    int misses = 0;
    for (const int expert : experts) {
      if (states_[expert] == State::absent) {
        admit(layer, expert);
        ++misses;
      }
      states_[expert] = State::leased;
    }
    layer.coldest = unknown;
    while (used_bytes_ > capacity_bytes_ && evict_coldest()) {
    }
    for (const int expert : experts) {
      states_[expert] = State::cached;
    }
    layer.coldest = unknown;
    return misses;
  }

 private:
  enum class State : uint8_t { absent, cached, leased };
  static constexpr int none = -1;
  static constexpr int unknown = -2;

  struct Layer {
    ReplayedLayer shape;
    int first = 0;
    std::vector<int> present;
    int coldest = unknown;
  };

  void admit(Layer& layer, int expert) {
    states_[expert] = State::cached;
    layer.present.push_back(expert);
    used_bytes_ += layer.shape.expert_bytes;
  }

  // Of equals, the first stays the coldest.
  struct Coldest {
    int expert = none;
    decltype(std::declval<Policy>().heat(0)) heat{};

    bool offer(int other, const Policy& policy) {
      const auto other_heat = policy.heat(other);
      const bool is_colder = expert == none || other_heat < heat;
      if (is_colder) {
        *this = {other, other_heat};
      }
      return is_colder;
    }
  };

  int coldest_of(Layer& layer) {
    if (layer.coldest == unknown) {
      Coldest coldest;
      for (const int expert : layer.present) {
        if (states_[expert] != State::leased) {
          coldest.offer(expert, policy_);
        }
      }
      layer.coldest = coldest.expert;
    }
    return layer.coldest;
  }

  bool evict_coldest() {
    Coldest victim;
    Layer* home = nullptr;
    for (Layer& layer : layers_) {
      if (const int expert = coldest_of(layer); expert != none && victim.offer(expert, policy_)) {
        home = &layer;
      }
    }
    if (home == nullptr) {
      return false;
    }
    home->present.erase(std::ranges::find(home->present, victim.expert));
    home->coldest = unknown;
    states_[victim.expert] = State::absent;
    used_bytes_ -= home->shape.expert_bytes;
    return true;
  }

  const Policy& policy_;
  uint64_t capacity_bytes_;
  uint64_t used_bytes_ = 0;
  uint64_t revision_ = 0;
  std::vector<Layer> layers_;
  std::vector<State> states_;  // [experts]
};

}  // namespace sluice
