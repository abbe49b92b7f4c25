#include "experts/replayed_cache.h"

#include <random>
#include <set>

#include <gtest/gtest.h>

#include "experts/eviction_policy.h"

namespace sluice {
namespace {

// Looks at the whole cache for every eviction.
struct PlainCache {
  int serve(const std::set<int>& needed) {
    const size_t before = cached.size();
    cached.insert(needed.begin(), needed.end());
    const size_t misses = cached.size() - before;
    while (used_bytes() > capacity_bytes && cached.size() > needed.size()) {
      cached.erase(std::ranges::min(
          cached, {}, [&](int expert) { return std::pair(needed.contains(expert), policy.heat(expert)); }));
    }
    return static_cast<int>(misses);
  }

  uint64_t used_bytes() const {
    uint64_t bytes = 0;
    for (const int expert : cached) {
      bytes += expert_bytes[expert];
    }
    return bytes;
  }

  const EvictionPolicy& policy;
  std::vector<uint64_t> expert_bytes;
  uint64_t capacity_bytes;
  std::set<int> cached;
};

TEST(ReplayedCache, MissesWhatASearchOfTheWholeCacheWould) {
  const std::vector<ReplayedLayer> layers{{12, 3}, {12, 5}, {12, 3}};
  for (const uint64_t capacity_bytes : {0, 20, 60, 110, 132}) {
    EvictionPolicy policy({12, 12, 12});
    ReplayedCache cache(layers, capacity_bytes, policy);
    PlainCache plain{policy, {}, capacity_bytes};
    for (const ReplayedLayer& layer : layers) {
      plain.expert_bytes.insert(plain.expert_bytes.end(), layer.experts, layer.expert_bytes);
    }
    std::mt19937 random(capacity_bytes);
    for (int step = 0; step < 200; ++step) {
      policy.begin_step(6);
      for (int layer = 0; layer < 3; ++layer) {
        std::set<int> needed;
        // Different numbers of uses, so that no two experts are equally hot.
        for (const int uses : {1, 2, 4}) {
          const auto expert = static_cast<int>(12 * layer + std::min(random() % 12, random() % 12));
          needed.insert(expert);
          for (int use = 0; use < uses; ++use) {
            policy.record(expert);
          }
        }
        ASSERT_EQ(cache.serve(layer, std::vector(needed.begin(), needed.end())), plain.serve(needed))
            << capacity_bytes << " bytes, step " << step;
      }
    }
  }
}

TEST(ReplayedCache, FollowsPredictionsThatChangeWithinAStep) {
  const std::vector<ReplayedLayer> layers(5, {12, 1});
  EvictionPolicy policy(std::vector(5, 12));
  ReplayedCache cache(layers, 20, policy);
  PlainCache plain{policy, std::vector<uint64_t>(60, 1), 20};
  std::mt19937 random(1);
  for (int step = 0; step < 300; ++step) {
    policy.begin_step(1);
    const auto word = static_cast<int>(random() % 10);
    for (int layer = 0; layer < 5; ++layer) {
      const auto expert = static_cast<int>(12 * layer + word + random() % 2);
      policy.record(expert);
      ASSERT_EQ(cache.serve(layer, std::vector{expert}), plain.serve({expert})) << "step " << step;
    }
  }
}

TEST(ReplayedCache, FilledCacheHoldsTheSameShareOfEachLayer) {
  const std::vector<ReplayedLayer> layers{{4, 10}, {4, 10}};
  const EvictionPolicy policy({4, 4});
  ReplayedCache cache(layers, 45, policy);
  cache.fill();
  EXPECT_EQ(cache.serve(0, std::vector{0, 1}), 0);
  EXPECT_EQ(cache.serve(1, std::vector{4, 5, 6, 7}), 2);
}

}  // namespace
}  // namespace sluice
