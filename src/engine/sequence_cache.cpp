#include "engine/sequence_cache.h"

#include <algorithm>

#include "backend/operations.h"
#include "base/error.h"
#include "base/sizes.h"

namespace sluice {

int32_t SequenceCache::take_page() {
  if (returned_.empty()) {
    if (touched_ == pages_) {
      fail("attention memory is full, at {} tokens. Raise --context or --memory.", pages_ * page_tokens);
    }
    returned_.reserve(pages_);  // so that returning a page cannot fail
    return touched_++;
  }
  std::ranges::pop_heap(returned_, std::greater());
  const int32_t page = returned_.back();
  returned_.pop_back();
  return page;
}

void SequenceCache::return_page(int32_t page) {
  returned_.push_back(page);
  std::ranges::push_heap(returned_, std::greater());
}

void Sequence::make_room(int tokens) {
  while (std::ssize(pages_) < ceil_div(size() + tokens, page_tokens)) {
    pages_.push_back(cache_->take_page());
  }
}

void Sequence::truncate(int tokens) {
  tokens_.resize(std::min(tokens, size()));
  while (std::ssize(pages_) > ceil_div(size(), page_tokens)) {
    cache_->return_page(pages_.back());
    pages_.pop_back();
  }
}

}  // namespace sluice
