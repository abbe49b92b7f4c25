// Which experts the recent tokens chose, written on the engine's thread and read on any.
#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "base/json.h"

namespace sluice::server {

struct LayerShape {
  int experts = 0;
  int chosen = 0;
};

class ExpertMap {
 public:
  static constexpr float half_life_tokens = 32;

  explicit ExpertMap(std::span<const LayerShape> shapes);

  // A RoutingObserver.
  void see(int layer, std::span<const int32_t> experts);

  // The `layers` of /experts. `tiers` has a letter for each expert of all layers.
  Json to_json(std::string_view tiers) const;

 private:
  struct Layer {
    int chosen = 0;
    float tokens = 0;         // fades with age
    std::vector<float> uses;  // [experts]; they fade alike
    std::vector<int32_t> picks;
  };

  mutable std::mutex mutex_;
  std::vector<Layer> layers_;
};

}  // namespace sluice::server
