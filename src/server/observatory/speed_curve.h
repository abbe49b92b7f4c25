// Forecasts decode speed for other sizes of the expert cache, by replaying recent steps through the eviction policy.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "engine/job.h"
#include "experts/replayed_cache.h"

namespace sluice::server {

struct DecodeStep {
  StepReport report;
  std::vector<uint16_t> experts;  // [layers, tokens, chosen]
  std::vector<int> layer_ends;    // [layers], in `experts`
};

using DecodeSteps = std::vector<std::shared_ptr<const DecodeStep>>;  // oldest first

struct CurvePoint {
  double hit_rate = 0;
  double tokens_per_s = 0;
};

struct Yardsticks {
  double disk_bytes_per_s = 0;
  double heads_per_token = 0;  // the bytes of one token's experts over those of the output head; 0 if not known
};

// The steps that count. Those before them only warm the replayed caches.
inline auto counted(const DecodeSteps& steps) { return std::span(steps).subspan(steps.size() / 4); }

// One point for each capacity. The steps ran with the `present` one, which therefore gets the measured figures, unless
// it holds every expert: what such a cache missed, it will not miss again.
std::vector<CurvePoint> forecast_curve(std::span<const ReplayedLayer> layers, const DecodeSteps& steps,
                                       const Yardsticks& yardsticks, std::span<const uint64_t> capacities_bytes,
                                       size_t present);

}  // namespace sluice::server
