#include "engine/snapshot_cache.h"

#include <algorithm>

#include "backend/operations.h"
#include "base/error.h"
#include "base/log.h"
#include "engine/store/entry.h"

namespace sluice {
namespace {

using Snapshot = SnapshotCache::Snapshot;

// What follows a snapshot's full pages: the tokens left over, and a mark that no token can be.
std::vector<int32_t> tail_of(std::span<const int32_t> rest, bool is_fork) {
  std::vector<int32_t> tail(rest.begin(), rest.end());
  tail.push_back(is_fork ? -2 : -1);
  return tail;
}

}  // namespace

// Each slot is laid out as the store's entry, so that it goes to disk and back with no other buffer.
SnapshotCache::SnapshotCache(Stepper& stepper, PrefixStore* store)
    : stepper_(stepper), store_(store), shape_(stepper.cache().own().shape), slots_(stepper.capacity().snapshots) {
  const uint64_t slot_bytes = store::entry_bytes(shape_.most_bytes(stepper.capacity().context));
  memory_ = Pages(slots_.size() * slot_bytes);
  for (size_t i = 0; i < slots_.size(); ++i) {
    slots_[i].entry = {memory_.data() + i * slot_bytes, slot_bytes};
  }
}

SnapshotCache::~SnapshotCache() {
  for (Slot& slot : slots_) {
    clear(slot);
  }
}

void SnapshotCache::take(const Sequence& sequence, bool is_fork) {
  const std::vector<int32_t> tail = tail_of(sequence.tokens().last(sequence.size() % page_tokens), is_fork);
  const SnapshotName name{sequence.last_key(), sequence.last_key().then(tail)};
  if (Slot* known = slot_of(name)) {
    return use(*known);
  }
  Slot& slot = free_slot();
  const uint64_t bytes = shape_.bytes_at(sequence.size());
  try {
    stepper_.read_own(sequence.own(), slot.entry.subspan(store::block_bytes, bytes));
  } catch (const Error& error) {
    if (stepper_.is_lost()) {
      throw;
    }
    return note("a snapshot for the prefix cache is not taken: {}", error.what());  // no request is at fault
  }
  slot.name = name;
  use(slot);
  if (store_ != nullptr) {
    store_->save_snapshot(name.parent, tail, bytes, slot.entry);
  }
}

std::optional<Snapshot> SnapshotCache::latest(const Sequence& sequence, std::span<const int32_t> tokens) const {
  const std::vector<Snapshot> found = along(tokens, sequence.keys().size() * page_tokens, sequence.last_key());
  if (found.empty() || found.back().place.tokens < std::max(sequence.size(), sequence.computed() + 1)) {
    return std::nullopt;
  }
  return found.back();
}

bool SnapshotCache::restore(const Snapshot& snapshot, Sequence& sequence) {
  const uint64_t bytes = shape_.bytes_at(snapshot.place.tokens);
  Slot* slot = slot_of(snapshot.name);
  if (slot == nullptr) {
    slot = &free_slot();
    if (store_ == nullptr || !store_->load_snapshot(snapshot.name, bytes, slot->entry)) {
      return false;
    }
    slot->name = snapshot.name;
  }
  use(*slot);
  sequence.restore(
      [&](const OwnMemory& own) { stepper_.write_own(own, slot->entry.subspan(store::block_bytes, bytes)); });
  return true;
}

void SnapshotCache::forget(const Snapshot& snapshot) {
  if (Slot* slot = slot_of(snapshot.name)) {
    clear(*slot);
  }
  if (store_ != nullptr) {
    store_->remove_snapshot(snapshot.name);
  }
}

void SnapshotCache::thin(const Sequence& sequence, int prompt_tokens) {
  std::vector<Snapshot> ladder = along(sequence.tokens(), 0, {});
  std::erase_if(ladder, [](const Snapshot& snapshot) { return snapshot.is_spare; });
  std::vector<SnapshotPlace> places(ladder.size());
  std::ranges::transform(ladder, places.begin(), &Snapshot::place);
  for (const int index : find_spare(places, prompt_tokens)) {
    if (Slot* slot = slot_of(ladder[index].name)) {
      slot->used_at = 0;
    }
    if (store_ != nullptr) {
      store_->spare_snapshot(ladder[index].name);
    }
  }
}

std::vector<Snapshot> SnapshotCache::along(std::span<const int32_t> tokens, size_t start, PrefixKey parent) const {
  std::vector<Snapshot> found;
  for (; start <= tokens.size(); start += page_tokens) {
    const std::span<const int32_t> page = tokens.subspan(start, std::min<size_t>(page_tokens, tokens.size() - start));
    const size_t counts = has_any_after(parent) ? std::min<size_t>(page.size() + 1, page_tokens) : 0;
    for (size_t count = 0; count < counts; ++count) {
      for (const bool is_fork : {false, true}) {
        if (const auto snapshot = look_up(parent, page.first(count), {static_cast<int>(start + count), is_fork})) {
          found.push_back(*snapshot);
        }
      }
    }
    parent = parent.then(page);
  }
  return found;
}

bool SnapshotCache::has_any_after(const PrefixKey& parent) const {
  return std::ranges::any_of(slots_, [&](const Slot& slot) { return slot.name && slot.name->parent == parent; }) ||
         (store_ != nullptr && store_->has_snapshots_after(parent));
}

std::optional<Snapshot> SnapshotCache::look_up(const PrefixKey& parent, std::span<const int32_t> rest,
                                               SnapshotPlace place) const {
  const SnapshotName name{parent, parent.then(tail_of(rest, place.is_fork))};
  if (const auto slot = std::ranges::find(slots_, name, &Slot::name); slot != slots_.end()) {
    return Snapshot{place, name, slot->used_at == 0};
  }
  const std::optional<StoredSnapshot> stored = store_ != nullptr ? store_->find_snapshot(name) : std::nullopt;
  return stored ? std::optional(Snapshot{place, name, stored->is_spare}) : std::nullopt;
}

SnapshotCache::Slot* SnapshotCache::slot_of(const SnapshotName& name) {
  const auto slot = std::ranges::find(slots_, name, &Slot::name);
  return slot != slots_.end() ? &*slot : nullptr;
}

SnapshotCache::Slot& SnapshotCache::free_slot() {
  Slot& slot =
      *std::ranges::min_element(slots_, {}, [](const Slot& each) { return std::pair(!!each.name, each.used_at); });
  clear(slot);
  return slot;
}

void SnapshotCache::clear(Slot& slot) {
  if (slot.name && store_ != nullptr) {
    store_->wait_for_snapshot(*slot.name);
  }
  slot = {.entry = slot.entry};
}

void SnapshotCache::use(Slot& slot) {
  slot.used_at = ++clock_;
  if (store_ != nullptr) {
    store_->touch_snapshot(*slot.name);
  }
}

}  // namespace sluice
