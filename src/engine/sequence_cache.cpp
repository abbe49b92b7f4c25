#include "engine/sequence_cache.h"

#include <algorithm>
#include <stdexcept>

#include "backend/operations.h"
#include "base/error.h"
#include "base/sizes.h"

namespace sluice {

std::optional<SequenceCache::Match> SequenceCache::find(const PrefixKey& parent,
                                                        std::span<const int32_t> tokens) const {
  Match best;
  for (auto [child, end] = children_.equal_range(parent); child != end; ++child) {
    const auto shared =
        static_cast<int>(std::ranges::mismatch(tokens, pages_[child->second].tokens).in1 - tokens.begin());
    if (shared > best.tokens) {
      best = {child->second, shared};
    }
  }
  return best.tokens > 0 ? std::optional(best) : std::nullopt;
}

int32_t SequenceCache::take() {
  // A free page counts as released at time 0.
  const auto oldest =
      std::ranges::min_element(pages_, {}, [](const Page& page) { return std::pair(page.users, page.released_at); });
  const bool has_unused = oldest != pages_.end() && oldest->users == 0;
  const bool may_grow = pages_touched() < (has_unused ? std::min(kept_pages_, capacity_) : capacity_);
  int32_t page = pages_touched();
  if (has_unused && (oldest->tokens.empty() || !may_grow)) {
    page = static_cast<int32_t>(oldest - pages_.begin());
    forget(page);
  } else if (may_grow) {
    pages_.emplace_back();
  } else {
    fail("attention memory is full, at {} tokens. Raise --context or --memory.", capacity_ * page_tokens);
  }
  hold(page);
  return page;
}

void SequenceCache::hold(int32_t page) {
  if (pages_[page].users++ == 0) {
    ++live_pages_;
    idle_pages_ -= pages_[page].tokens.empty() ? 0 : 1;
  }
}

void SequenceCache::release(int32_t page) noexcept {
  Page& entry = pages_[page];
  if (--entry.users > 0) {
    return;
  }
  --live_pages_;
  if (!entry.tokens.empty()) {
    ++idle_pages_;
    entry.released_at = ++clock_;
    if (watcher_ != nullptr) {
      watcher_->on_settled(page);
    }
  }
}

void SequenceCache::write(int32_t page, const PrefixKey& parent, int offset, std::span<const int32_t> tokens) {
  Page& entry = pages_[page];
  if (entry.tokens.empty()) {
    entry.parent = parent;
    children_.emplace(parent, page);
  }
  entry.tokens.resize(offset);
  entry.tokens.insert(entry.tokens.end(), tokens.begin(), tokens.end());
  if (entry.tokens.size() == page_tokens && watcher_ != nullptr) {
    watcher_->on_settled(page);
  }
}

void SequenceCache::forget(int32_t page) {
  if (pages_[page].tokens.empty()) {
    return;
  }
  if (watcher_ != nullptr) {
    watcher_->before_reuse(page);
  }
  const auto [first, last] = children_.equal_range(pages_[page].parent);
  children_.erase(std::find_if(first, last, [&](const auto& child) { return child.second == page; }));
  pages_[page] = {};
  --idle_pages_;
}

void SequenceCache::shrink(int pages, FunctionRef<bool(int32_t page)> may_drop) {
  for (int32_t last = pages_touched() - 1; last >= pages && pages_[last].users == 0; --last) {
    if (!pages_[last].tokens.empty() && !may_drop(last)) {
      return;
    }
    forget(last);
    pages_.pop_back();
  }
}

void SequenceCache::reset(int pages, int kept_pages, OwnPools own) {
  if (live_pages_ > 0) {
    fail("attention memory cannot start afresh while sequences hold {} of its pages. End them first.", live_pages_);
  }
  *this = SequenceCache(pages, kept_pages, std::move(own));
}

void Sequence::make_room(int tokens) {
  if (computed() != size()) {
    throw std::logic_error("a sequence's pages are ahead of its state");
  }
  make_room_in_pages(tokens);
  own_.cover(size(), tokens);
}

void Sequence::append(std::span<const int32_t> tokens) {
  append_to_pages(tokens);
  cut_pages(size());
  computed_ = size();
  own_.cover(size(), 0);
}

void Sequence::abandon_step() noexcept {
  if (cache_->own_.shape.state_bytes > 0) {
    truncate(0);
  }
}

void Sequence::truncate(int tokens) noexcept {
  if (!cache_->own_.shape.empty() && (tokens == 0 || tokens < size())) {
    own_.clear();
    computed_ = tokens = 0;
  }
  cut_pages(tokens);
}

void Sequence::make_room_in_pages(int tokens) {
  while (std::ssize(pages_) < ceil_div(size() + tokens, page_tokens)) {
    pages_.push_back(cache_->take());
  }
}

void Sequence::append_to_pages(std::span<const int32_t> tokens) {
  while (!tokens.empty()) {
    const int offset = size() % page_tokens;
    const std::span<const int32_t> part = tokens.first(std::min<size_t>(tokens.size(), page_tokens - offset));
    cache_->write(pages_[keys_.size()], last_key(), offset, part);
    extend(part);
    tokens = tokens.subspan(part.size());
  }
}

void Sequence::share(int32_t page) {
  cut_pages(static_cast<int>(keys_.size()) * page_tokens);
  pages_.push_back(page);
  cache_->hold(page);
  extend(cache_->page(page).tokens);
}

void Sequence::restore(FunctionRef<void(const OwnMemory& own)> fill) {
  own_.clear();
  computed_ = 0;
  own_.cover(size(), 0);
  fill(own_);
  computed_ = size();
}

void Sequence::extend(std::span<const int32_t> tokens) {
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  if (size() % page_tokens == 0) {
    keys_.push_back(last_key().then(std::span(tokens_).last(page_tokens)));
  }
}

// Last page first, so that a conversation loses its end before its start.
void Sequence::cut_pages(int tokens) noexcept {
  tokens_.erase(tokens_.begin() + std::min(tokens, size()), tokens_.end());
  keys_.erase(keys_.begin() + size() / page_tokens, keys_.end());
  while (std::ssize(pages_) > ceil_div(size(), page_tokens)) {
    cache_->release(pages_.back());
    pages_.pop_back();
  }
}

}  // namespace sluice
