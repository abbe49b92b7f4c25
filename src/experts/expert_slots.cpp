#include "experts/expert_slots.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "experts/band.h"

namespace sluice {

// Enough to read two experts while two others are computed.
int ExpertSlots::Arena::least_slots() const { return std::min(experts, 4); }

int ExpertSlots::Arena::slots_within(uint64_t bytes, const CacheBounds& bounds) const {
  const uint64_t spare_bytes = std::clamp(bytes, bounds.least_bytes, bounds.most_bytes) - bounds.least_bytes;
  const uint64_t range_bytes = std::max<uint64_t>(bounds.most_bytes - bounds.least_bytes, 1);
  return least_slots() + static_cast<int>((experts - least_slots()) * spare_bytes / range_bytes);
}

std::vector<ExpertSlots::Arena> ExpertSlots::count_arenas(const ExpertCatalogue& catalogue) {
  std::vector<Arena> arenas;
  for (const std::vector<StoredExpert>& layer : catalogue) {
    auto arena = std::ranges::find(arenas, room_for(layer.front()), &Arena::slot_bytes);
    if (arena == arenas.end()) {
      arena = arenas.insert(arena, {.slot_bytes = room_for(layer.front())});
    }
    arena->experts += static_cast<int>(layer.size());
  }
  return arenas;
}

CacheBounds ExpertSlots::bounds(const ExpertCatalogue& catalogue) {
  const uint64_t landing_bytes = Band::landing_bytes(catalogue);
  CacheBounds bounds{landing_bytes, landing_bytes};
  for (const Arena& arena : count_arenas(catalogue)) {
    // An arena's last huge page is resident as a whole.
    bounds.least_bytes += arena.least_slots() * arena.slot_bytes + huge_page_bytes;
    bounds.most_bytes += arena.experts * arena.slot_bytes + huge_page_bytes;
  }
  return bounds;
}

uint64_t ExpertSlots::slot_bytes_within(const ExpertCatalogue& catalogue, uint64_t bytes) {
  const CacheBounds range = bounds(catalogue);
  uint64_t total = 0;
  for (const Arena& arena : count_arenas(catalogue)) {
    total += arena.slots_within(bytes, range) * arena.slot_bytes;
  }
  return total;
}

ExpertSlots::ExpertSlots(const ExpertCatalogue& catalogue, const EvictionPolicy& policy, std::span<std::byte> memory)
    : policy_(policy), bounds_(bounds(catalogue)), arenas_(count_arenas(catalogue)) {
  for (const std::vector<StoredExpert>& layer : catalogue) {
    const auto arena = std::ranges::find(arenas_, room_for(layer.front()), &Arena::slot_bytes);
    places_.insert(places_.end(), layer.size(), {.arena = static_cast<int>(arena - arenas_.begin())});
  }
  std::byte* next = memory.data();
  for (Arena& arena : arenas_) {
    arena.owners.reserve(arena.experts);
    arena.capacity = arena.slots_within(memory.size(), bounds_);
    if (memory.empty()) {
      arena.pages = Pages(arena.experts * arena.slot_bytes);
      arena.memory = arena.pages.data();
    } else {
      arena.memory = next;
      next = arena.slot(arena.capacity);
    }
  }
  if (const uint64_t landing_bytes = Band::landing_bytes(catalogue); landing_bytes > 0) {
    landing_pages_ = memory.empty() ? Pages(landing_bytes) : Pages();
    landing_memory_ = {memory.empty() ? landing_pages_.data() : next, landing_bytes};
  }
}

std::byte* ExpertSlots::memory_of(int expert) const {
  const Place& place = places_[expert];
  return place.slot == none ? nullptr : arenas_[place.arena].slot(place.slot);
}

uint64_t ExpertSlots::resident_bytes() const {
  uint64_t total = 0;
  for (const Arena& arena : arenas_) {
    total += arena.owners.size() * arena.slot_bytes;
  }
  return total;
}

float ExpertSlots::marginal_heat() const {
  float coldest = 1;
  for (const Arena& arena : arenas_) {
    if (std::ssize(arena.owners) < arena.capacity) {
      return 0;
    }
    for (const int owner : arena.owners) {
      coldest = owner == none || is_on_gpu(owner) ? coldest : std::min(coldest, policy_.heat(owner));
    }
  }
  return coldest;
}

// A scan of some thousand slots costs microseconds, and the read that follows it a millisecond.
int ExpertSlots::cheapest_slot(const Arena& arena, int end, FunctionRef<bool(int expert)> is_pinned) const {
  int best = none;
  float best_heat = 0;
  for (int slot = 0; slot < end; ++slot) {
    const int owner = arena.owners[slot];
    if (owner == none) {
      return slot;
    }
    if (const float heat = worth(owner); (best == none || heat < best_heat) && !is_pinned(owner)) {
      best = slot;
      best_heat = heat;
    }
  }
  return best;
}

void ExpertSlots::assign(Arena& arena, int slot, int expert) {
  if (arena.owners[slot] != none) {
    vacate(arena.owners[slot]);
  }
  arena.owners[slot] = expert;
  places_[expert].slot = slot;
}

bool ExpertSlots::claim(int expert, FunctionRef<bool(int expert)> is_pinned) {
  Arena& arena = arenas_[places_[expert].arena];
  auto slot = static_cast<int>(arena.owners.size());
  if (slot < arena.capacity) {
    arena.owners.push_back(none);
  } else {
    slot = cheapest_slot(arena, slot, is_pinned);
  }
  if (slot != none) {
    assign(arena, slot, expert);
  }
  return slot != none;
}

void ExpertSlots::vacate(int expert) {
  Place& place = places_[expert];
  arenas_[place.arena].owners[place.slot] = none;
  place.slot = none;
}

std::vector<int> ExpertSlots::best_for_free_slots() const {
  std::vector<int> free_slots(arenas_.size());
  std::ranges::transform(arenas_, free_slots.begin(), &Arena::capacity);
  std::vector<int> absent;
  for (int expert = 0; expert < std::ssize(places_); ++expert) {
    if (places_[expert].slot != none) {
      --free_slots[places_[expert].arena];
    } else if (policy_.habit(expert) > 0 && !is_on_gpu(expert)) {
      absent.push_back(expert);
    }
  }
  std::ranges::stable_sort(absent, std::greater(), [&](int expert) { return policy_.habit(expert); });
  std::vector<int> best;
  for (const int expert : absent) {
    if (free_slots[places_[expert].arena]-- > 0) {
      best.push_back(expert);
    }
  }
  return best;
}

void ExpertSlots::shrink(Arena& arena) {
  while (std::ssize(arena.owners) > arena.capacity) {
    const auto last = static_cast<int>(arena.owners.size()) - 1;
    if (const int expert = arena.owners[last]; expert != none) {
      const int slot = cheapest_slot(arena, arena.capacity, [](int) { return false; });
      vacate(expert);
      if (arena.owners[slot] == none || policy_.heat(arena.owners[slot]) < policy_.heat(expert)) {
        std::memcpy(arena.slot(slot), arena.slot(last), arena.slot_bytes);
        assign(arena, slot, expert);
      }
    }
    arena.owners.pop_back();
  }
  arena.pages.release_from(arena.capacity * arena.slot_bytes);
}

bool ExpertSlots::would_shrink(uint64_t bytes) const {
  return std::ranges::any_of(
      arenas_, [&](const Arena& arena) { return std::ssize(arena.owners) > arena.slots_within(bytes, bounds_); });
}

void ExpertSlots::resize(uint64_t bytes) {
  for (Arena& arena : arenas_) {
    arena.capacity = arena.slots_within(bytes, bounds_);
    if (std::ssize(arena.owners) > arena.capacity) {
      shrink(arena);
    }
  }
}

}  // namespace sluice
