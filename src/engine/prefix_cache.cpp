#include "engine/prefix_cache.h"

#include <algorithm>
#include <utility>

#include "backend/operations.h"
#include "base/error.h"
#include "base/log.h"

namespace sluice {

PrefixCache::PrefixCache(Stepper& stepper, PrefixStore* store)
    : stepper_(stepper), cache_(stepper.cache()), store_(store) {
  start();
}

PrefixCache::~PrefixCache() { cache_.watch(nullptr); }

void PrefixCache::start() {
  if (stepper_.capacity().snapshots > 0) {
    snapshots_.emplace(stepper_, store_);
  }
  if (store_ != nullptr) {
    is_listed_.assign(cache_.capacity(), false);
    unsaved_.reserve(2 * is_listed_.size());
    cache_.watch(this);
  }
}

void PrefixCache::abandon_pages() {
  cache_.watch(nullptr);
  unsaved_.clear();
  next_unsaved_ = 0;
  snapshots_.reset();
}

void PrefixCache::restart(bool kept_layout) {
  if (!kept_layout && std::exchange(store_, nullptr) != nullptr) {
    note("prefixes are kept in memory only until the next start, since those on disk are in the lost GPU's layout.");
  }
  start();
}

bool PrefixCache::resume(Sequence& sequence, std::span<const int32_t> tokens, double deadline_s) {
  return snapshots_ ? resume_snapshot(sequence, tokens, deadline_s) : resume_pages(sequence, tokens, deadline_s);
}

int PrefixCache::known_tokens(const Sequence& sequence, std::span<const int32_t> tokens) {
  PrefixKey parent = sequence.last_key();
  for (size_t start = sequence.keys().size() * page_tokens;; start += page_tokens) {
    const std::span<const int32_t> wanted = tokens.subspan(start, std::min<size_t>(page_tokens, tokens.size() - start));
    int matching = cache_.find(parent, wanted).value_or(SequenceCache::Match{}).tokens;
    if (matching < std::ssize(wanted) && store_ != nullptr) {
      matching = std::max(matching, store_->find(parent, wanted).value_or(StoredPage{}).matching_tokens);
    }
    if (matching < page_tokens) {
      return static_cast<int>(start) + matching;
    }
    parent = parent.then(wanted);
  }
}

// Where a page or the snapshot turns out to be damaged, the sequence starts again, and the next call finds an earlier
// one.
bool PrefixCache::resume_snapshot(Sequence& sequence, std::span<const int32_t> tokens, double deadline_s) {
  const auto snapshot = snapshots_->latest(sequence, tokens.first(known_tokens(sequence, tokens)));
  if (snapshot) {
    if (!resume_pages(sequence, tokens.first(snapshot->place.tokens), deadline_s)) {
      return false;
    }
    if (sequence.size() == snapshot->place.tokens && snapshots_->restore(*snapshot, sequence)) {
      snapshots_->thin(sequence, static_cast<int>(tokens.size()));
      return true;
    }
    snapshots_->forget(*snapshot);
  }
  if (sequence.computed() == sequence.size()) {
    return !snapshot;
  }
  sequence.truncate(0);
  return false;
}

bool PrefixCache::resume_pages(Sequence& sequence, std::span<const int32_t> tokens, double deadline_s) {
  for (size_t start = sequence.keys().size() * page_tokens; start < tokens.size(); start += page_tokens) {
    const std::span<const int32_t> wanted = tokens.subspan(start, std::min<size_t>(page_tokens, tokens.size() - start));
    const int held = sequence.size() - static_cast<int>(start);
    const SequenceCache::Match match = cache_.find(sequence.last_key(), wanted).value_or(SequenceCache::Match{});
    const bool loaded = match.tokens < std::ssize(wanted) && load(sequence, wanted, std::max(held, match.tokens));
    if (!loaded && match.tokens > held) {
      adopt(sequence, match, wanted.first(match.tokens));
    }
    if (static_cast<size_t>(sequence.size()) < start + page_tokens) {
      break;
    }
    if (loaded && now_s() > deadline_s) {
      return false;
    }
  }
  return true;
}

// A page that the sequence would write over, or write in beside another, is copied.
void PrefixCache::adopt(Sequence& sequence, const SequenceCache::Match& match, std::span<const int32_t> tokens) {
  const SequenceCache::Page& page = cache_.page(match.page);
  if (match.tokens == page_tokens || (page.users == 0 && match.tokens == std::ssize(page.tokens))) {
    return sequence.share(match.page);
  }
  // Read first: the page that is taken for the copy may be this very one.
  copy_.resize(stepper_.capacity().page_bytes);
  stepper_.read_page(match.page, copy_);
  fill_next_page(sequence, tokens, copy_);
}

bool PrefixCache::load(Sequence& sequence, std::span<const int32_t> tokens, int to_beat) {
  const std::optional<StoredPage> stored = store_ != nullptr ? store_->find(sequence.last_key(), tokens) : std::nullopt;
  if (!stored || stored->matching_tokens <= to_beat) {
    return false;
  }
  // The page is taken before the store is entered, since taking one may save another.
  sequence.make_room_in_pages(sequence.size() % page_tokens == 0 ? 1 : 0);
  return store_->load(*stored, [&](std::span<const std::byte> bytes) {
    fill_next_page(sequence, tokens.first(stored->matching_tokens), bytes);
  });
}

// `tokens` are all that the page after the sequence's last full one is to hold.
void PrefixCache::fill_next_page(Sequence& sequence, std::span<const int32_t> tokens,
                                 std::span<const std::byte> bytes) {
  const std::span<const int32_t> gained = tokens.subspan(sequence.size() % page_tokens);
  sequence.make_room_in_pages(static_cast<int>(gained.size()));
  stepper_.write_page(sequence.pages()[sequence.keys().size()], bytes);
  sequence.append_to_pages(gained);
}

void PrefixCache::touch(const Sequence& sequence) {
  if (store_ != nullptr) {
    std::vector<PrefixKey> keys(sequence.keys().begin(), sequence.keys().end());
    if (const int rest = sequence.size() % page_tokens; rest > 0) {
      keys.push_back(sequence.last_key().then(sequence.tokens().last(rest)));
    }
    store_->touch(keys);
  }
}

void PrefixCache::on_settled(int32_t page) noexcept {
  if (is_listed_[page]) {
    return;
  }
  is_listed_[page] = true;
  if (unsaved_.size() == unsaved_.capacity()) {
    unsaved_.erase(unsaved_.begin(), unsaved_.begin() + static_cast<ptrdiff_t>(std::exchange(next_unsaved_, 0)));
  }
  unsaved_.push_back(page);
}

// Pages make way last first, but a full store takes none before its parent: so all that were listed earlier go first.
void PrefixCache::before_reuse(int32_t page) {
  while (is_listed_[page]) {
    save_next();
  }
}

void PrefixCache::save_next() {
  const int32_t page = unsaved_[next_unsaved_++];
  is_listed_[page] = false;
  const SequenceCache::Page& entry = cache_.page(page);
  try {
    store_->save(entry.parent, entry.tokens, [&](std::span<std::byte> out) { stepper_.read_page(page, out); });
  } catch (const Error& error) {
    if (stepper_.is_lost()) {
      throw;
    }
    note("a page of the prefix cache is not saved: {}", error.what());  // no request is at fault
  }
}

void PrefixCache::save_ready() {
  while (has_unsaved() && store_->is_ready()) {
    save_next();
  }
}

void PrefixCache::shrink(int pages) {
  cache_.shrink(pages, [&](int32_t page) {
    const SequenceCache::Page& entry = cache_.page(page);
    const std::optional<StoredPage> stored =
        store_ != nullptr ? store_->find(entry.parent, entry.tokens) : std::nullopt;
    return stored && stored->matching_tokens == std::ssize(entry.tokens);
  });
}

}  // namespace sluice
