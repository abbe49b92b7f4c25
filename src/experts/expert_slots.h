// The expert cache's memory: which expert lies where, and who makes way for the next.
#pragma once

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "base/pages.h"
#include "experts/catalogue.h"
#include "experts/eviction_policy.h"

namespace sluice {

struct CacheBounds {
  uint64_t least_bytes = 0;  // with less, the cache cannot work
  uint64_t most_bytes = 0;   // with this much, it holds every expert
};

// Mixed quantisations give layers experts of a few different sizes. Each size has its own arena of equal slots, so
// that no slot is padded and memory never fragments, and each arena holds the same share of its experts.
// Experts are numbered across all layers.
class ExpertSlots {
 public:
  static CacheBounds bounds(const ExpertCatalogue& catalogue);
  // The size of all the slots that `resize(bytes)` would leave.
  static uint64_t slot_bytes_within(const ExpertCatalogue& catalogue, uint64_t bytes);

  // With `memory`, which is aligned for O_DIRECT, the slots lie there and are never resized.
  ExpertSlots(const ExpertCatalogue& catalogue, const EvictionPolicy& policy, std::span<std::byte> memory = {});

  // Where packed experts land on their way to a slot. The bounds count it.
  std::span<std::byte> landing_memory() const { return landing_memory_; }

  // Null for an expert that has no slot.
  std::byte* memory_of(int expert) const;
  // How many experts of this one's size there is room for.
  int capacity_for(int expert) const { return arenas_[places_[expert].arena].capacity; }
  bool has_room_for_all(int expert) const { return capacity_for(expert) == arenas_[places_[expert].arena].experts; }
  // Of the slots that have been used.
  uint64_t resident_bytes() const;

  // Gives `expert` a free slot, or that of the coldest expert that is not pinned. False if all are.
  bool claim(int expert, FunctionRef<bool(int expert)> is_pinned);
  void vacate(int expert);
  // Absent experts with any habit, the strongest first, as far as there are free slots for them.
  std::vector<int> best_for_free_slots() const;

  // Copies of what a GPU holds make way first, and of those the ones that the GPU is least likely to let go.
  void set_on_gpu(int expert, bool is_on_gpu) { places_[expert].is_on_gpu = is_on_gpu; }
  bool is_on_gpu(int expert) const { return places_[expert].is_on_gpu; }
  // The heat of the coldest expert that only this cache holds, or 0 while it has a slot that was never used.
  float marginal_heat() const;

  // Whether `resize(bytes)` would take away a slot that has been used.
  bool would_shrink(uint64_t bytes) const;
  // Keeps the hottest experts, moving them where it must. If it shrinks, nothing may be using a slot.
  void resize(uint64_t bytes);

 private:
  static constexpr int none = -1;

  struct Arena {
    uint64_t slot_bytes = 0;
    int experts = 0;
    int capacity = 0;
    std::vector<int> owners;  // one for each slot that has been used
    Pages pages;              // unless the memory was given
    std::byte* memory = nullptr;

    int least_slots() const;
    int slots_within(uint64_t bytes, const CacheBounds& bounds) const;
    std::byte* slot(int64_t index) const { return memory + index * slot_bytes; }
  };

  struct Place {
    int arena = 0;
    int slot = none;
    bool is_on_gpu = false;
  };

  static std::vector<Arena> count_arenas(const ExpertCatalogue& catalogue);
  float worth(int expert) const { return is_on_gpu(expert) ? -policy_.heat(expert) : policy_.heat(expert); }
  int cheapest_slot(const Arena& arena, int end, FunctionRef<bool(int expert)> is_pinned) const;
  void assign(Arena& arena, int slot, int expert);
  void shrink(Arena& arena);

  const EvictionPolicy& policy_;
  CacheBounds bounds_;
  std::vector<Arena> arenas_;
  std::vector<Place> places_;  // [experts]
  Pages landing_pages_;        // unless the memory was given
  std::span<std::byte> landing_memory_;
};

}  // namespace sluice
