// Replays a routing trace against LRU, plain decayed frequency, Sluice's two policies and Belady's optimum.
#include <algorithm>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>
#include <vector>

#include "base/error.h"
#include "experts/eviction_policy.h"
#include "experts/replayed_cache.h"

namespace sluice {
namespace {

// The experts that one layer needs for one token. All are cached together, as leases are.
struct Demand {
  int layer = 0;
  std::vector<int> experts;  // numbered across all layers
  bool starts_token = false;
};

struct Trace {
  std::vector<ReplayedLayer> layers;
  std::vector<Demand> demands;
  int tokens = 0;
};

// The format is that of `sluice bench --trace`.
Trace read_trace(const std::string& path, int layer_experts) {
  std::ifstream file(path);
  std::string line;
  if (!std::getline(file, line)) {
    fail("cannot read {}. Write a trace with `sluice bench --trace`.", path);
  }
  Trace trace;
  std::istringstream sizes(line);
  for (uint64_t bytes = 0; sizes >> bytes;) {
    trace.layers.push_back({layer_experts, bytes});
  }
  for (bool starts_token = true; std::getline(file, line); starts_token = line.empty()) {
    std::istringstream numbers(line);
    if (int layer = 0; numbers >> layer) {
      if (layer < 0 || layer >= std::ssize(trace.layers)) {
        fail("{} names layer {}, which its first line gives no size for.", path, layer);
      }
      Demand& demand = trace.demands.emplace_back(Demand{layer, {}, starts_token});
      trace.tokens += starts_token ? 1 : 0;
      for (int index = 0; numbers >> index;) {
        if (index < 0 || index >= layer_experts) {
          fail("{} names expert {} of layer {}, which does not exist. Check --experts.", path, index, layer);
        }
        demand.experts.push_back(layer * layer_experts + index);
      }
    }
  }
  return trace;
}

// Each policy is told of every demand before it is served, and gives the lowest heat to the expert to evict.
struct LeastRecentlyUsed {
  void see(const Demand& demand) {
    for (const int expert : demand.experts) {
      last_use[expert] = ++clock;
    }
  }
  uint64_t heat(int expert) const { return last_use[expert]; }
  static uint64_t revision() { return 0; }

  std::vector<uint64_t> last_use;
  uint64_t clock = 0;
};

struct Decayed {
  void see(const Demand& demand) {
    if (demand.starts_token) {
      policy.begin_step(1);
    }
    for (const int expert : demand.experts) {
      policy.record(expert);
    }
  }
  float heat(int expert) const { return policy.heat(expert); }
  uint64_t revision() const { return policy.revision(); }

  EvictionPolicy policy;
};

struct Belady {
  Belady(const Trace& trace, size_t experts) : uses(experts, {SIZE_MAX}) {
    for (size_t index = trace.demands.size(); index-- > 0;) {
      for (const int expert : trace.demands[index].experts) {
        uses[expert].push_back(index);
      }
    }
  }
  void see(const Demand& demand) {
    for (const int expert : demand.experts) {
      uses[expert].pop_back();
    }
  }
  size_t heat(int expert) const { return SIZE_MAX - uses[expert].back(); }
  static uint64_t revision() { return 0; }

  std::vector<std::vector<size_t>> uses;  // [experts]: the demands to come, the next one last
};

struct Start {
  uint64_t capacity_bytes = 0;
  bool filled = false;  // with the same number of arbitrary experts from each layer; otherwise empty
};

template <class Policy>
std::string replay(const Trace& trace, const Start& start, Policy policy) {
  ReplayedCache cache(trace.layers, start.capacity_bytes, policy);
  if (start.filled) {
    cache.fill();
  }
  double uses = 0;
  double misses = 0;
  double missed_bytes = 0;
  for (const Demand& demand : trace.demands) {
    policy.see(demand);
    const int missing = cache.serve(demand.layer, demand.experts);
    uses += demand.experts.size();
    misses += missing;
    missed_bytes += missing * trace.layers[demand.layer].expert_bytes;
  }
  return fmt::format(R"({{"hit_rate": {:.4f}, "missed_bytes_per_token": {:.0f}}})", 1 - misses / uses,
                     missed_bytes / trace.tokens);
}

void report(const std::vector<std::string>& arguments) {
  std::map<std::string, double> flags;
  for (size_t i = 2; i + 1 < arguments.size(); i += 2) {
    flags[arguments[i]] = std::stod(arguments[i + 1]);
  }
  if (flags["--experts"] < 1 || (flags["--share"] > 0) == (flags["--bytes"] > 0)) {
    fail("usage: hit_rates TRACE --experts PER_LAYER (--share X | --bytes N) [--filled 1]");
  }
  const auto layer_experts = static_cast<int>(flags["--experts"]);
  const Trace trace = read_trace(arguments[1], layer_experts);
  if (trace.tokens == 0) {
    fail("{} holds no token. Write a trace with `sluice bench --trace`.", arguments[1]);
  }
  const size_t experts = trace.layers.size() * layer_experts;
  double all_bytes = 0;
  for (const ReplayedLayer& layer : trace.layers) {
    all_bytes += layer.experts * layer.expert_bytes;
  }
  const Start start{static_cast<uint64_t>(flags["--bytes"] + flags["--share"] * all_bytes), flags["--filled"] > 0};
  const std::vector<int> layers(trace.layers.size(), layer_experts);
  const EvictionSettings plain = EvictionSettings::decayed_frequency(32);
  fmt::print("{{\"lru\": {}, \"decayed\": {}, \"beside_gpu\": {}, \"ours\": {}, \"belady\": {}}}\n",
             replay(trace, start, LeastRecentlyUsed{std::vector<uint64_t>(experts)}),
             replay(trace, start, Decayed{EvictionPolicy(layers, plain)}),
             replay(trace, start, Decayed{EvictionPolicy(layers, EvictionSettings::beside_gpu())}),
             replay(trace, start, Decayed{EvictionPolicy(layers)}), replay(trace, start, Belady(trace, experts)));
}

}  // namespace
}  // namespace sluice

int main(int argc, char** argv) {
  try {
    sluice::report({argv, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "hit_rates: " << error.what() << '\n';
    return 1;
  }
}
