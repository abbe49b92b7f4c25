// How fast a plan will decode, from the bytes that a token moves and this machine's measured bandwidths.
#pragma once

#include <optional>

#include "engine/placement.h"

namespace sluice {

struct Forecast {
  uint64_t expert_cache_bytes = 0;  // in decode, while the context is short
  double cached_share = 1;          // of all experts
  double memory_bytes_per_s = 0;
  std::optional<double> disk_bytes_per_s;  // where experts stream, and there is a file to time
  // With routing taken as even, which is a cache's worst case. Empty where the disk matters and is unknown.
  std::optional<double> decode_tokens_per_s;
};

// Takes a fraction of a second, and memory that the plan has not yet put to use.
Forecast forecast(const Checkpoint& checkpoint, const Model& model, const Placement& placement);

}  // namespace sluice
