// Gives a sequence whatever was computed before for the same start, from memory or from disk, and saves pages to disk.
// A sequence with memory of its own can go only as far as a snapshot.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "engine/prefix_store.h"
#include "engine/snapshot_cache.h"
#include "engine/stepper.h"

namespace sluice {

class PrefixCache final : private PageWatcher {
 public:
  // `store` may be none.
  PrefixCache(Stepper& stepper, PrefixStore* store);
  PrefixCache(const PrefixCache&) = delete;
  PrefixCache& operator=(const PrefixCache&) = delete;
  ~PrefixCache() override;

  // Extends `sequence`, which is a start of `tokens`, as far into them as is known. False if it stopped at `deadline_s`
  // with more to load.
  bool resume(Sequence& sequence, std::span<const int32_t> tokens, double deadline_s);
  // How far into `tokens` there are pages, in memory or on disk, for a sequence that is a start of them.
  int known_tokens(const Sequence& sequence, std::span<const int32_t> tokens);
  // False where the model needs snapshots, and there is no room for one.
  bool can_resume() const { return snapshots_ || cache_.own().shape.empty(); }
  bool takes_snapshots() const { return snapshots_.has_value(); }
  void take_snapshot(const Sequence& sequence, bool is_fork) { snapshots_->take(sequence, is_fork); }
  // Keeps the sequence's stored pages from being the next to be evicted.
  void touch(const Sequence& sequence);

  bool has_unsaved() const { return next_unsaved_ < unsaved_.size(); }
  // Hands pages to the store while that costs no wait.
  void save_ready();
  void save_next();

  // Gives the memory of unused pages beyond that many back, as far as the store can restore them.
  void shrink(int pages);
  uint64_t stored_bytes() const { return store_ != nullptr ? store_->stored_bytes() : 0; }

  // The device is lost: none of the pages that it held is to be saved.
  void abandon_pages();
  // After a recovery. A store whose pages are in another layout is left alone from then on.
  void restart(bool kept_layout);

 private:
  void start();
  void on_settled(int32_t page) noexcept override;
  void before_reuse(int32_t page) override;

  bool resume_pages(Sequence& sequence, std::span<const int32_t> tokens, double deadline_s);
  bool resume_snapshot(Sequence& sequence, std::span<const int32_t> tokens, double deadline_s);
  void adopt(Sequence& sequence, const SequenceCache::Match& match, std::span<const int32_t> tokens);
  bool load(Sequence& sequence, std::span<const int32_t> tokens, int to_beat);
  void fill_next_page(Sequence& sequence, std::span<const int32_t> tokens, std::span<const std::byte> bytes);

  Stepper& stepper_;
  SequenceCache& cache_;
  PrefixStore* store_;
  std::vector<std::byte> copy_;  // one page, once there has been one to copy
  std::optional<SnapshotCache> snapshots_;

  // [pages]. A page is listed once at most, so `unsaved_` never outgrows the room that it starts with.
  std::vector<bool> is_listed_;
  std::vector<int32_t> unsaved_;
  size_t next_unsaved_ = 0;
};

}  // namespace sluice
