#include "server/observatory/expert_map.h"

#include <cmath>

#include <nlohmann/json.hpp>

namespace sluice::server {

ExpertMap::ExpertMap(std::span<const LayerShape> shapes) {
  for (const LayerShape& shape : shapes) {
    layers_.push_back({.chosen = shape.chosen, .uses = std::vector<float>(shape.experts)});
  }
}

void ExpertMap::see(int layer, std::span<const int32_t> experts) {
  const std::scoped_lock lock(mutex_);
  auto& [chosen, tokens, uses, picks] = layers_[layer];
  const auto count = static_cast<float>(std::ssize(experts)) / static_cast<float>(chosen);
  const float fade = std::exp2(-count / half_life_tokens);
  tokens = tokens * fade + count;
  for (float& use : uses) {
    use = use > 1e-10F ? use * fade : 0;  // subnormal numbers are slow
  }
  for (const int32_t expert : experts) {
    ++uses[expert];
  }
  picks.assign(experts.end() - chosen, experts.end());
}

Json ExpertMap::to_json(std::string_view tiers) const {
  std::unique_lock lock(mutex_);
  const std::vector<Layer> layers = layers_;
  lock.unlock();
  Json all = Json::array();
  for (const Layer& layer : layers) {
    Json heat = Json::array();
    for (const double use : layer.uses) {
      heat.push_back(use > 0 ? std::round(1000 * use / layer.tokens) / 1000 : 0);
    }
    all.push_back({{"tiers", tiers.substr(0, layer.uses.size())}, {"heat", std::move(heat)}, {"picks", layer.picks}});
    tiers.remove_prefix(layer.uses.size());
  }
  return all;
}

}  // namespace sluice::server
