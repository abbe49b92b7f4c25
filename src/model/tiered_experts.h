// Experts spread over a GPU, RAM and the disk.
//
// The GPU starts on the experts that it holds as soon as it has routed. Meanwhile the host sees the routing, and shares
// the rest between the CPU and PCIe so that both end together. Whatever crosses stays in the GPU's cache.
#pragma once

#include <utility>
#include <vector>

#include "experts/gpu_cache.h"
#include "experts/lanes.h"
#include "model/stored_experts.h"

namespace sluice {

// What a TieredExperts works with. All of it must outlive that.
struct Tiers {
  ExpertLink& link;
  GpuCache& cache;
  ExpertStore& store;
  Backend& cpu;  // reserved for the step's tokens, or for `most_shared_tokens` if that is less
  LaneSpeeds speeds;
  Misses misses = Misses::automatic;
};

class TieredExperts final : public StoredExperts, private ExpertFeed {
 public:
  TieredExperts(const Model& model, const Stage& stage, const Tiers& tiers, const RoutingHooks& hooks);

  void mix(const RoutedExperts& block, MixExperts op, Pass& pass) override;

  // The weights that the CPU's executor has placed, for the experts' biases.
  void use_host_weights(std::span<const Matrix> weights) { host_weights_ = weights; }

  // What the store's counts lack.
  const ExpertCounts& counts() const { return counts_; }
  // Since the last call. The GPU's own clock takes this time for compute.
  double take_disk_wait_s() { return std::exchange(disk_wait_s_, 0); }

 private:
  enum class Fate : char { cross, cpu, cpu_and_promote };

  // The layer at hand. Experts are numbered within it.
  struct Layer {
    int index = 0;
    int first_expert = 0;  // across all layers
    const MixExperts* op = nullptr;
    ExpertLeases* leases = nullptr;
    int to_cross = 0;  // that have yet to be sent
    int in_wave = 0;   // sent, but not yet given to the GPU to compute
    GpuCache::Ticket wave_ticket = 0;
    std::span<const int> whole_arrivals;  // the latest, until they have been sent
  };

  void find_misses(std::span<const int32_t> routed);
  void share_misses(const LaneCosts& costs);
  void serve_misses(const SeenRouting& seen);
  void compute_on_cpu(const SeenRouting& seen);
  void send_ahead(const RoutedExperts& next);

  // The CPU's feed: it hands on the CPU's experts, and sends the others across while the CPU starts on those.
  bool next(ExpertArrivals& arrivals) override;
  void meanwhile() override { send_arrivals(); }
  bool take_arrivals();
  void send_arrivals();
  void cross(int index);
  void send_batch();
  void compute_wave();
  void send(int layer, std::span<const int> experts);

  const Model& model_;
  Tiers tiers_;
  std::span<const Matrix> host_weights_;
  ExpertBiases host_biases_;  // of the layer at hand
  ExpertCounts counts_;
  double disk_wait_s_ = 0;
  double pcie_free_at_s_ = 0;  // as the measured speed has it

  Layer layer_;
  // [experts of a layer]
  std::vector<int> tokens_;
  std::vector<Fate> fates_;
  std::vector<std::byte*> wave_;
  std::vector<int> misses_;  // those with the most tokens first, and then the hottest
  std::vector<int> miss_tokens_;
  std::vector<int> cpu_gate_up_;
  std::vector<int> cpu_down_;
  std::vector<int32_t> cpu_routing_;  // [tokens, chosen]
  // Numbered across all layers.
  std::vector<int> batch_;  // admitted, and about to be sent
  std::vector<int> sent_ahead_;
};

}  // namespace sluice
