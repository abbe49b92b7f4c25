// Copies of a sequence's own memory at some of its positions, in RAM and on disk. A recurrent or windowed model can go
// on only from where it has one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/pages.h"
#include "engine/prefix_store.h"
#include "engine/snapshot_marks.h"
#include "engine/stepper.h"

namespace sluice {

// Those that a later one on the same path has made spare make way first, and then the least recently used.
class SnapshotCache {
 public:
  struct Snapshot {
    SnapshotPlace place;
    SnapshotName name;
    bool is_spare = false;
  };

  // The stepper's capacity has room for at least one. `store` may be none.
  SnapshotCache(Stepper& stepper, PrefixStore* store);
  SnapshotCache(const SnapshotCache&) = delete;
  SnapshotCache& operator=(const SnapshotCache&) = delete;
  ~SnapshotCache();

  // A failure to copy is only noted, unless the device is lost.
  void take(const Sequence& sequence, bool is_fork);
  // The last one along `tokens` that would take `sequence`, which is a start of them, any further.
  std::optional<Snapshot> latest(const Sequence& sequence, std::span<const int32_t> tokens) const;
  // For a sequence whose pages have reached it. False if it is damaged.
  bool restore(const Snapshot& snapshot, Sequence& sequence);
  void forget(const Snapshot& snapshot);
  // Marks as spare those along a sequence that its whole prompt can do without.
  void thin(const Sequence& sequence, int prompt_tokens);

 private:
  struct Slot {
    std::optional<SnapshotName> name;
    uint64_t used_at = 0;  // on the cache's own clock; 0 for one that is spare
    std::span<std::byte> entry;
  };

  // `parent` is the key of the pages before `start`.
  std::vector<Snapshot> along(std::span<const int32_t> tokens, size_t start, PrefixKey parent) const;
  bool has_any_after(const PrefixKey& parent) const;
  std::optional<Snapshot> look_up(const PrefixKey& parent, std::span<const int32_t> rest, SnapshotPlace place) const;
  Slot* slot_of(const SnapshotName& name);
  Slot& free_slot();
  void clear(Slot& slot);
  void use(Slot& slot);

  Stepper& stepper_;
  PrefixStore* store_;
  OwnShape shape_;
  Pages memory_;
  std::vector<Slot> slots_;
  uint64_t clock_ = 0;
};

}  // namespace sluice
