#include "engine/lane_speeds.h"

#include <algorithm>
#include <array>

#include "experts/gpu_cache.h"

namespace sluice {
namespace {

// As many as a lane has in a layer of a decode step, so that its fixed costs count as much as they will.
constexpr int timed_experts = 3;
constexpr int many_tokens = 16;

// Stand-ins for experts, each somewhere else in memory, so that no cache serves them.
class Specimens {
 public:
  Specimens(const StoredExpert& expert, std::span<const std::byte> memory) : expert_(expert), memory_(memory) {}

  std::array<ExpertWeights, timed_experts> next() {
    std::array<ExpertWeights, timed_experts> specimens;
    for (ExpertWeights& weights : specimens) {
      const std::byte* gate = memory_.data() + count_++ % (memory_.size() / room_for(expert_)) * room_for(expert_);
      weights = {gate, gate + room_for(expert_[0]), gate + room_for(expert_[0]) + room_for(expert_[1])};
    }
    return specimens;
  }

 private:
  const StoredExpert& expert_;
  std::span<const std::byte> memory_;
  uint64_t count_ = 0;
};

// Of one expert.
double median_s(FunctionRef<void()> action) {
  constexpr size_t most_runs = 100;
  constexpr size_t least_runs = 5;
  std::vector<double> times;
  for (const double end_s = now_s() + 0.02; times.size() < (now_s() < end_s ? most_runs : least_runs);) {
    const double start_s = now_s();
    action();
    times.push_back(now_s() - start_s);
  }
  std::ranges::sort(times);
  return times[times.size() / 2] / timed_experts;
}

double cross_s(Accelerator& gpu, ExpertLink& link, const ExpertShapes& shapes, Specimens& specimens) {
  const std::unique_ptr<Buffer> slot = gpu.allocate(gpu.slot_bytes(shapes), "probe");
  return median_s([&] {
    std::array<Crossing, timed_experts> crossings{};
    std::ranges::transform(specimens.next(), crossings.begin(),
                           [&](const ExpertWeights& weights) { return Crossing{weights, slot->data()}; });
    link.await(link.send(shapes, crossings));
  });
}

double cpu_s(Backend& cpu, const ExpertShapes& shapes, Specimens& specimens, int tokens) {
  const int width = shapes.up.columns;
  cpu.reserve({.tokens = tokens,
               .sequences = 1,
               .width = width,
               .experts = timed_experts,
               .chosen_experts = timed_experts,
               .expert_width = shapes.up.rows});
  const std::unique_ptr<Buffer> rows = cpu.allocate(2 * sizeof(float) * tokens * width, "probe");
  auto* const in = reinterpret_cast<float*>(rows->data());
  std::vector<float> weights(size_t{timed_experts} * tokens, 1);
  std::vector<int32_t> routed(weights.size());
  std::ranges::generate(routed, [pair = 0]() mutable { return pair++ % timed_experts; });
  return median_s([&] {
    const std::array table = specimens.next();
    cpu.mix_experts({.in = {in, tokens, width},
                     .routing = {routed.data(), weights.data(), timed_experts},
                     .experts = timed_experts,
                     .gate = shapes.gate,
                     .up = shapes.up,
                     .down = shapes.down,
                     .table = table.data(),
                     .residual = {in + ptrdiff_t{tokens} * width, tokens, width}});
  });
}

}  // namespace

LaneSpeeds measure_lanes(const Model& model, const Placement& placement, ExpertLink& link,
                         std::span<const std::byte> pinned) {
  const StoredExpert& expert = model.experts.back().front();
  const ExpertShapes shapes = shapes_of(expert);
  const auto bytes = static_cast<double>(bytes_of(expert));
  const auto weights = static_cast<double>(parameters_of(expert));
  Specimens specimens(expert, pinned);
  const double one_token_s = cpu_s(*placement.cpu, shapes, specimens, 1);
  const double more_tokens_s = cpu_s(*placement.cpu, shapes, specimens, many_tokens) - one_token_s;
  return {.pcie_bytes_per_s = bytes / cross_s(*placement.gpu, link, shapes, specimens),
          .cpu_bytes_per_s = bytes / one_token_s,
          .cpu_weights_per_s = weights * (many_tokens - 1) / std::max(more_tokens_s, one_token_s / 4)};
}

}  // namespace sluice
