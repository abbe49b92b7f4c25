// What a sequence shares with no other: its slot of recurrent state, and the pages of its windowed layers. Unlike
// pages, these describe only its latest position. It sees counts, never tensors.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace sluice {

// All zero for a model that keeps nothing but pages.
struct OwnShape {
  uint64_t state_bytes = 0;
  uint64_t window_page_bytes = 0;
  int window_tokens = 0;

  bool empty() const { return state_bytes == 0 && window_tokens == 0; }
  // The first page that the token at `position` can see.
  int first_window_page(int position) const;
  // The most that the sequences of any one step hold between them.
  int most_window_pages(int sequences, int chunk, int context) const;
  // All that a sequence of that length holds between steps, and the most that any up to that length does.
  uint64_t bytes_at(int tokens) const;
  uint64_t most_bytes(int context) const;
};

// Hands out the lowest number that is free, so that the units from `extent` on take no memory.
class NumberPool {
 public:
  // It stays that high until more than `slack` at its end are free, as giving memory back and taking it again is slow.
  NumberPool(int capacity, int slack) : is_taken_(capacity), slack_(slack) {}

  int32_t take();
  void release(int32_t number) noexcept;
  int extent() const { return extent_; }

 private:
  std::vector<bool> is_taken_;
  int slack_;
  int extent_ = 0;
  int end_ = 0;  // of those that are taken
};

struct OwnPools {
  OwnPools() : OwnPools({}, 0, 0) {}
  OwnPools(const OwnShape& shape, int sequences, int window_pages)
      : shape(shape), states(sequences, 0), window_pages(window_pages, 2) {}

  OwnShape shape;
  NumberPool states;
  NumberPool window_pages;
};

// It must not outlive its pools.
class OwnMemory {
 public:
  explicit OwnMemory(OwnPools& pools) : pools_(&pools) {}
  OwnMemory(OwnMemory&& other) noexcept;
  ~OwnMemory() { clear(); }

  int32_t state() const { return state_.value_or(0); }
  // Indexed as a sequence's pages are. Those before the window are valid numbers, but no longer its own.
  std::span<const int32_t> window_pages() const { return window_pages_; }
  std::span<const int32_t> held_window_pages() const { return std::span(window_pages_).subspan(first_held_); }

  // Holds what a step of `tokens` at `position` reads and writes, and no more. `position` never falls, but after
  // `clear`.
  void cover(int position, int tokens);
  void clear() noexcept;

 private:
  void release_window_pages(int first_kept, int end_kept) noexcept;

  OwnPools* pools_;
  std::optional<int32_t> state_;
  std::vector<int32_t> window_pages_;
  int first_held_ = 0;
};

}  // namespace sluice
