#include "engine/forecast.h"

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include "engine/gpu_plan.h"
#include "engine/lane_speeds.h"
#include "engine/model_copies.h"
#include "experts/disk_speed.h"
#include "experts/gpu_cache.h"

namespace sluice {
namespace {

// The part of memory's bandwidth that a whole decode step reaches on a CPU, and that a product does on a GPU.
constexpr double cpu_efficiency = 0.8;
constexpr double gpu_efficiency = 0.85;
// Few cores cannot unpack quantised weights as fast as memory gives them. This is a whole step of Q4_K_M with AVX2.
constexpr double core_weights_per_s = 19e9;
// What a layer's kernels take besides reading: replayed from a graph, and launched by a host that waits for each
// router.
constexpr double replayed_layer_s = 19e-6;
constexpr double launched_layer_s = 70e-6;
// The lanes are timed one at a time. Side by side they share RAM's bandwidth, and seldom end together.
constexpr double shared_lanes_slowdown = 1.25;

double cpu_token_s(const Model& model, const Stage& stage, int threads, double bytes_per_s) {
  const ModelSize size = model.size();
  const auto bytes = static_cast<double>(model.token_bytes(stage).all());
  const double weights = bytes * size.parameters / (size.dense_bytes + size.expert_bytes);
  return std::max(bytes / (bytes_per_s * cpu_efficiency), weights / (core_weights_per_s * threads));
}

// The mean time of a layer's experts, each of which is on the GPU with the chance `cached_share`.
double shared_experts_s(const Model& model, const RoutedExperts& block, const Forecast& outlook, Misses lanes) {
  const StoredExpert& expert = model.experts[block.experts.index].front();
  const uint64_t bytes = bytes_of(expert);
  const LaneCosts costs(*outlook.lanes, bytes, parameters_of(expert));
  const double hit_s = static_cast<double>(bytes) / (outlook.memory_bytes_per_s * gpu_efficiency);
  const double share = outlook.gpu->cached_share;
  const int chosen = block.router.chosen;
  double mean_s = 0;
  double ways = 1;  // of choosing the misses
  for (int misses = 0; misses <= chosen; ++misses) {
    const double misses_s = lanes == Misses::cpu ? misses * costs.cpu_s(1)
                            : lanes == Misses::gpu
                                ? misses * costs.cross_s
                                : shared_lanes_slowdown * split_misses(costs, std::vector(misses, 1), 0).seconds;
    const double chance = ways * std::pow(1 - share, misses) * std::pow(share, chosen - misses);
    mean_s += chance * std::max(misses_s, (chosen - misses) * hit_s);
    ways = ways * (chosen - misses) / (misses + 1);
  }
  return mean_s;
}

double gpu_token_s(const Model& model, const Placement& placement, const Forecast& outlook) {
  const Stage stage = placement.stage(model);
  const TokenBytes read = model.token_bytes(stage);
  const double bytes_per_s = outlook.memory_bytes_per_s * gpu_efficiency;
  const int layers = model.layers() - placement.cpu_layers;
  if (!outlook.lanes) {
    return read.all() / bytes_per_s + layers * replayed_layer_s;
  }
  double token_s = read.dense / bytes_per_s + layers * launched_layer_s;
  for (const RoutedExperts* block : model.routed_blocks(stage)) {
    token_s += shared_experts_s(model, *block, outlook, placement.options.misses);
  }
  return token_s;
}

uint64_t decode_cache_bytes(const Model& model, const Placement& placement) {
  const StepSize size{1, 1, placement.plan.context};
  return placement.plan.shared_bytes -
         Executor::scratch_bytes(model, placement.stage(model), placement.backend(), size);
}

GpuShare share_of_gpu(const Model& model, const Placement& placement) {
  const Stage stage = placement.stage(model);
  GpuShare share{.memory_bytes = placement.plan.budget_bytes,
                 .minimum_memory_bytes = placement.plan.minimum_bytes,
                 .dense_bytes = gpu_dense_bytes(model, stage, *placement.gpu),
                 .expert_cache_bytes = placement.uses_both() ? 0 : model.size().expert_bytes,
                 .cpu_layers = placement.cpu_layers,
                 .layers = model.layers()};
  if (placement.uses_both() && !model.routed_blocks(stage).empty()) {
    const uint64_t whole_bytes =
        GpuSlots::bounds(slot_layers(model.experts, model.first_expert_layer(stage), *placement.gpu)).most_bytes;
    share.expert_cache_bytes = std::min(whole_bytes, decode_cache_bytes(model, placement));
    share.cached_share = static_cast<double>(share.expert_cache_bytes) / whole_bytes;
  }
  return share;
}

LaneSpeeds measure_lanes(const Model& model, const Placement& placement) {
  // More than any processor's caches hold, where the budget and the system allow.
  BufferPool& pool = placement.gpu->pool();
  const uint64_t least_bytes = room_for(model.experts.back().front());
  const uint64_t wanted_bytes = std::min(placement.host.expert_bytes, std::max(gib, least_bytes));
  std::optional<PoolBuffer> ample = pool.acquire_if_free(wanted_bytes, BufferKind::upload, "probe");
  PoolBuffer pinned = ample ? std::move(*ample) : pool.acquire(least_bytes, BufferKind::upload, "probe");
  const std::unique_ptr<ExpertLink> link =
      placement.gpu->open_link(Executor::limits_for(model, placement.stage(model), placement.step_size(1)));
  const LaneSpeeds speeds = measure_lanes(model, placement, *link, {pinned.data(), pinned.requested_bytes()});
  pinned.discard();
  return speeds;
}

}  // namespace

Json GpuShare::to_json() const {
  return {{"memory_bytes", memory_bytes},
          {"minimum_memory_bytes", minimum_memory_bytes},
          {"dense_bytes", dense_bytes},
          {"expert_cache_bytes", expert_cache_bytes},
          {"cached_share", cached_share},
          {"cpu_layers", cpu_layers},
          {"layers", layers}};
}

Forecast forecast(const Checkpoint& checkpoint, const Model& model, const Placement& placement) {
  constexpr uint64_t probe_bytes = 512 * mib;
  const ModelSize size = model.size();
  Forecast result{.expert_cache_bytes = size.expert_bytes,
                  .memory_bytes_per_s =
                      placement.backend().measure_bytes_per_s(std::min(placement.plan.shared_bytes, probe_bytes))};
  double token_s = 0;
  if (placement.gpu) {
    result.gpu = share_of_gpu(model, placement);
    if (placement.uses_both() && result.gpu->expert_cache_bytes > 0) {
      result.lanes = measure_lanes(model, placement);
    }
    token_s = gpu_token_s(model, placement, result);
  } else {
    token_s = cpu_token_s(model, model.whole(), placement.threads, result.memory_bytes_per_s);
  }
  if (placement.cpu_layers > 0) {
    const MemoryUse& host = placement.host;
    const double bytes_per_s =
        placement.cpu->measure_bytes_per_s(std::min(host.dense_bytes + host.expert_bytes, probe_bytes));
    token_s += cpu_token_s(model, model.layers_before(placement.cpu_layers), placement.threads, bytes_per_s);
  }
  if (const uint64_t whole_bytes = ExpertSlots::bounds(model.experts).most_bytes; placement.cpu && whole_bytes > 0) {
    result.expert_cache_bytes =
        std::min(whole_bytes, placement.gpu ? placement.host.expert_bytes : decode_cache_bytes(model, placement));
    const uint64_t cached_bytes = result.expert_cache_bytes + (result.gpu ? result.gpu->expert_cache_bytes : 0);
    result.cached_share = std::min(1.0, static_cast<double>(cached_bytes) / whole_bytes);
  }
  if (result.cached_share < 1) {
    if (checkpoint.files().empty()) {
      return result;
    }
    result.disk_bytes_per_s =
        measure_disk_bytes_per_s(checkpoint.files(), open_copies(checkpoint.files(), placement.options.copies));
    // Reads overlap compute, so the slower of the two sets the pace.
    const double disk_bytes = (1 - result.cached_share) * model.token_bytes().experts;
    token_s = std::max(token_s, disk_bytes / *result.disk_bytes_per_s);
  }
  result.decode_tokens_per_s = 1 / token_s;
  return result;
}

}  // namespace sluice
