// Which pages of attention memory hold which sequence's tokens. It sees counts, never tensors.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace sluice {

class SequenceCache {
 public:
  explicit SequenceCache(int pages) : pages_(pages) {}

  // Pages are handed out lowest first, so those from this one on have never been written and take no memory.
  int pages_touched() const { return touched_; }

 private:
  friend class Sequence;
  int32_t take_page();
  void return_page(int32_t page);

  int pages_;
  int touched_ = 0;
  std::vector<int32_t> returned_;  // a heap, lowest on top
};

// The tokens whose keys and values are stored, and their pages. It must not outlive its cache.
class Sequence {
 public:
  explicit Sequence(SequenceCache& cache) : cache_(&cache) {}
  Sequence(Sequence&&) noexcept = default;
  ~Sequence() { truncate(0); }

  std::span<const int32_t> tokens() const { return tokens_; }
  std::span<const int32_t> pages() const { return pages_; }
  int size() const { return static_cast<int>(tokens_.size()); }

  // Takes the pages for that many more tokens.
  void make_room(int tokens);
  // Only once their step has ended, so that a failed step leaves the sequence as it was.
  void append(std::span<const int32_t> tokens) { tokens_.insert(tokens_.end(), tokens.begin(), tokens.end()); }
  void truncate(int tokens);

 private:
  SequenceCache* cache_;
  std::vector<int32_t> tokens_;
  std::vector<int32_t> pages_;
};

}  // namespace sluice
