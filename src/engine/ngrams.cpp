#include "engine/ngrams.h"

#include <algorithm>

namespace sluice {
namespace {

// A longer match says no more, and this bounds a search of a text that repeats itself.
constexpr int longest_match = 32;
// What a text gained while nobody asked for drafts is skipped beyond this.
constexpr int most_replayed = 64;

}  // namespace

int Ngrams::rank_of(int matched) {
  constexpr std::array least{2, 3, 4, 6, 8, 12, 16, longest_match};
  return static_cast<int>(std::ranges::upper_bound(least, matched) - least.begin());
}

// A match that goes on stays the longest, so only a wrong guess costs a search.
void Ngrams::follow(std::span<const int32_t> text) {
  if (seen_ == 0 || std::ssize(text) - seen_ > most_replayed) {
    seen_ = static_cast<int>(text.size());
    return search(text);
  }
  for (; seen_ < std::ssize(text); ++seen_) {
    const bool was_right = matched_ > 0 && text[source_] == text[seen_];
    if (matched_ > 0) {
      odds_[rank_of(matched_)].record(was_right);
    }
    if (was_right) {
      ++matched_;
      ++source_;
    } else {
      search(text.first(seen_ + 1));
    }
  }
}

// The latest wins a tie. A pass over the text takes microseconds, and needs no index to be kept within the budget.
void Ngrams::search(std::span<const int32_t> text) {
  matched_ = 0;
  const auto last = text.rbegin();
  for (auto at = last + 1; matched_ < longest_match && (at = std::find(at, text.rend(), *last)) != text.rend(); ++at) {
    const auto before = static_cast<int>(text.rend() - at);
    const auto length = static_cast<int>(std::mismatch(at, at + std::min(before, longest_match), last).first - at);
    if (length > matched_) {
      matched_ = length;
      source_ = before;
    }
  }
}

// Drafts that reach the text's end go on from themselves.
void Ngrams::fill(std::span<const int32_t> text, std::span<int32_t> drafts) const {
  const std::span<const int32_t> period = text.subspan(source_);
  for (size_t depth = 0; depth < drafts.size(); ++depth) {
    drafts[depth] = period[depth % period.size()];
  }
}

}  // namespace sluice
