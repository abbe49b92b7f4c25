#include "engine/forecast.h"

#include <algorithm>

#include "experts/disk_speed.h"
#include "model/executor.h"

namespace sluice {
namespace {

// The part of memory's bandwidth that a whole decode step reaches.
constexpr double cpu_efficiency = 0.8;
constexpr double gpu_efficiency = 0.4;
// Few cores cannot unpack quantised weights as fast as memory gives them. This is a whole step of Q4_K_M with AVX2.
constexpr double core_weights_per_s = 19e9;

double measure_memory(const Placement& placement) {
  return placement.backend->measure_bytes_per_s(std::min(placement.plan.shared_bytes, 512 * mib));
}

}  // namespace

Forecast forecast(const Checkpoint& checkpoint, const Model& model, const Placement& placement) {
  const ModelSize size = model.size();
  const Plan& plan = placement.plan;
  const bool on_host = placement.backend->in_host_memory();
  Forecast result{.expert_cache_bytes = size.expert_bytes, .memory_bytes_per_s = measure_memory(placement)};
  if (const uint64_t whole_bytes = ExpertSlots::bounds(model.experts).most_bytes; on_host && whole_bytes > 0) {
    const uint64_t scratch_bytes = Executor::scratch_bytes(model, *placement.backend, {1, 1, plan.context});
    result.expert_cache_bytes = std::min(whole_bytes, plan.shared_bytes - scratch_bytes);
    result.cached_share = static_cast<double>(result.expert_cache_bytes) / whole_bytes;
  }
  const double token_bytes = size.dense_bytes_per_token + size.expert_bytes_per_token;
  double token_s = token_bytes / (result.memory_bytes_per_s * (on_host ? cpu_efficiency : gpu_efficiency));
  if (on_host) {
    const double token_weights = token_bytes * size.parameters / (size.dense_bytes + size.expert_bytes);
    token_s = std::max(token_s, token_weights / (core_weights_per_s * placement.threads));
  }
  if (result.cached_share < 1) {
    if (checkpoint.files().empty()) {
      return result;
    }
    result.disk_bytes_per_s = measure_disk_bytes_per_s(checkpoint.files());
    // Reads overlap compute, so the slower of the two sets the pace.
    token_s = std::max(token_s, (1 - result.cached_share) * size.expert_bytes_per_token / *result.disk_bytes_per_s);
  }
  result.decode_tokens_per_s = 1 / token_s;
  return result;
}

}  // namespace sluice
