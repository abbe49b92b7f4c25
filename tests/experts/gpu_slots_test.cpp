#include "experts/gpu_slots.h"

#include <algorithm>
#include <random>
#include <set>

#include <gtest/gtest.h>

namespace sluice {
namespace {

constexpr int experts_in_layer = 20;

// An expert's slot is filled with its number, so that an overlap or a missed move shows.
struct Rig {
  explicit Rig(std::vector<SlotLayer> all = {{experts_in_layer, 4}, {experts_in_layer, 6}, {experts_in_layer, 4}})
      : layers(std::move(all)),
        policy(std::vector(layers.size(), experts_in_layer)),
        slots(layers, policy, [this](int expert, bool is_on_gpu) {
          is_on_gpu ? static_cast<void>(listed.insert(expert)) : static_cast<void>(listed.erase(expert));
        }) {}

  uint64_t bytes_of(int expert) const { return layers[expert / experts_in_layer].slot_bytes; }

  bool admit(int expert) {
    const std::optional<GpuSlots::Offer> offer = slots.offer(expert / experts_in_layer, [](int) { return true; });
    if (offer) {
      std::fill_n(slots.claim(*offer, expert), bytes_of(expert), static_cast<std::byte>(expert));
    }
    return offer.has_value();
  }

  void cede(int shelf, std::span<std::byte> front) {
    slots.cede(shelf, front.size(),
               [](std::byte* to, const std::byte* from, uint64_t bytes) { std::copy_n(from, bytes, to); });
    std::ranges::fill(front, std::byte{0xFF});
  }

  void heat(int expert, int times) {
    for (int i = 0; i < times; ++i) {
      policy.record(expert);
    }
  }

  std::vector<SlotLayer> layers;
  EvictionPolicy policy;
  std::set<int> listed;
  GpuSlots slots;
};

TEST(GpuSlots, EachSizeHoldsTheSameShare) {
  Rig rig;
  std::vector<std::byte> memory(GpuSlots::bounds(rig.layers).most_bytes / 2);
  rig.slots.add_shelf(memory);
  EXPECT_EQ(rig.slots.capacity_for(0), experts_in_layer);
  EXPECT_EQ(rig.slots.capacity_for(1), experts_in_layer / 2);
  for (int layer = 0; layer < 3; ++layer) {
    EXPECT_EQ(rig.slots.fair_share(layer), experts_in_layer / 2);
  }
}

TEST(GpuSlots, AnExpertInUseKeepsItsSlot) {
  Rig rig;
  std::vector<std::byte> memory(GpuSlots::bounds(rig.layers).least_bytes);
  rig.slots.add_shelf(memory);
  int admitted = 0;
  while (rig.admit(admitted)) {
    ++admitted;
  }
  EXPECT_EQ(admitted, rig.slots.capacity_for(0));
  rig.slots.end_uses();
  EXPECT_TRUE(rig.admit(admitted));
}

TEST(GpuSlots, APrefillSparesTheLayersToCome) {
  Rig rig({{experts_in_layer, 4}, {experts_in_layer, 4}});
  std::vector<std::byte> memory(8);
  rig.slots.add_shelf(memory);
  rig.heat(0, 5);
  rig.admit(0);
  rig.admit(experts_in_layer);
  rig.slots.end_uses();
  rig.slots.rank_afresh();
  EXPECT_EQ(rig.slots.offer(0, [](int) { return true; })->owner, experts_in_layer);
  rig.slots.rank_afresh(1);
  EXPECT_EQ(rig.slots.offer(0, [](int) { return true; })->owner, 0);
}

TEST(GpuSlots, CedingKeepsTheHottest) {
  Rig rig({{experts_in_layer, 4}});
  std::vector<std::byte> memory(40);
  const int shelf = rig.slots.add_shelf(memory);
  for (int expert = 0; expert < 10; ++expert) {
    rig.heat(expert, 1 + expert * 7 % 10);
    rig.admit(expert);
  }
  rig.cede(shelf, std::span(memory).first(25));
  EXPECT_EQ(rig.listed, (std::set{1, 4, 7}));
}

TEST(GpuSlots, AnyHistoryLeavesEveryExpertWhole) {
  for (int seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    Rig rig;
    std::vector<std::byte> own(GpuSlots::bounds(rig.layers).least_bytes);
    std::vector<std::byte> lent(random() % 300);
    rig.slots.add_shelf(own);
    const int shelf = rig.slots.add_shelf(lent);
    std::span<std::byte> front;
    for (int turn = 0; turn < 300; ++turn) {
      const auto expert = static_cast<int>(random() % (3 * experts_in_layer));
      rig.policy.begin_step(1);
      rig.heat(expert, 1);
      rig.slots.end_uses();
      if (random() % 10 == 0) {
        front = std::span(lent).first(random() % (lent.size() + 1));
        rig.cede(shelf, front);
      } else if (rig.slots.memory_of(expert) == nullptr) {
        ASSERT_TRUE(rig.admit(expert));
      }
      uint64_t resident_bytes = 0;
      for (int each = 0; each < 3 * experts_in_layer; ++each) {
        const std::span bytes(rig.slots.memory_of(each), rig.listed.contains(each) ? rig.bytes_of(each) : 0);
        ASSERT_EQ(bytes.data() != nullptr, rig.listed.contains(each));
        ASSERT_EQ(std::ranges::count(bytes, static_cast<std::byte>(each)), std::ssize(bytes));
        resident_bytes += bytes.size();
      }
      ASSERT_EQ(rig.slots.resident_bytes(), resident_bytes);
      ASSERT_EQ(std::ranges::count(front, std::byte{0xFF}), std::ssize(front));
    }
  }
}

}  // namespace
}  // namespace sluice
