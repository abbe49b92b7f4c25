// A hash index over an array that lives elsewhere. It holds only positions, so no key is stored twice.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace sluice {

class FlatIndex {
 public:
  // Never more than half full, which keeps linear probing short.
  explicit FlatIndex(size_t capacity = 0) : slots_(std::bit_ceil(2 * capacity + 1), vacant) {}

  // `has_key(position)` says whether the array holds the wanted key there.
  template <class HasKey>
  std::optional<int32_t> find(size_t hash, HasKey has_key) const {
    const int32_t position = slots_[probe(hash, has_key)];
    return position == vacant ? std::nullopt : std::optional(position);
  }

  // Of equal keys, the first to be inserted stays.
  template <class HasKey>
  void insert(size_t hash, HasKey has_key, int32_t position) {
    int32_t& slot = slots_[probe(hash, has_key)];
    if (slot == vacant) {
      slot = position;
    }
  }

 private:
  static constexpr int32_t vacant = -1;

  template <class HasKey>
  size_t probe(size_t hash, HasKey has_key) const {
    const size_t mask = slots_.size() - 1;
    size_t slot = hash & mask;
    while (slots_[slot] != vacant && !has_key(slots_[slot])) {
      slot = (slot + 1) & mask;
    }
    return slot;
  }

  std::vector<int32_t> slots_;
};

}  // namespace sluice
