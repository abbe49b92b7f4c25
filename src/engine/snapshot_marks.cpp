#include "engine/snapshot_marks.h"

#include <algorithm>
#include <cstdint>

namespace sluice {
namespace {

constexpr int never = INT32_MAX;
constexpr int nearest_rung = 128;
constexpr int ladder_ratio = 4;
// A system prompt, and what a project adds to it. Later forks are mostly answers that came back spelt differently.
constexpr int lasting_forks = 2;

}  // namespace

void SnapshotMarks::start_at(int position, int known_tokens) {
  last_ = position;
  forks_.clear();
  // A cut costs this prompt one more pass over the experts, which the next must win back.
  if (!steps_are_dear_ || known_tokens - position >= std::min(chunk_, prompt_tokens_ - known_tokens)) {
    add_fork(known_tokens);
  }
}

void SnapshotMarks::add_fork(int position) {
  if (position < closing_position() && is_worth(position) && std::ranges::count(forks_, position) == 0) {
    forks_.insert(std::ranges::upper_bound(forks_, position), position);
  }
}

int SnapshotMarks::next_fork() const {
  const auto fork = std::ranges::find_if(forks_, [&](int position) { return is_worth(position); });
  return fork != forks_.end() ? *fork : never;
}

int SnapshotMarks::next_rung() const {
  int rung = never;
  for (int64_t distance = nearest_rung; prompt_tokens_ - distance - last_ >= distance / 2; distance *= ladder_ratio) {
    rung = static_cast<int>(prompt_tokens_ - distance);
  }
  // One just before a fork would leave that too little to gain.
  return next_fork() - rung < least_snapshot_gain ? never : rung;
}

int SnapshotMarks::next_closing() const { return is_worth(closing_position()) ? closing_position() : never; }

int SnapshotMarks::room_from(int position) const {
  return std::min({next_fork(), next_closing(), steps_are_dear_ ? never : next_rung()}) - position;
}

std::optional<SnapshotPlace> SnapshotMarks::pass(int position) {
  if (position < std::min({next_fork(), next_closing(), next_rung()})) {
    return std::nullopt;
  }
  const SnapshotPlace place{position, position == next_fork()};
  last_ = position;
  return place;
}

// Without a snapshot, an edit just before the next one goes back to the one before.
std::vector<int> find_spare(std::span<const SnapshotPlace> places, int prompt_tokens) {
  std::vector<int> spare;
  int before = 0;
  int forks = 0;
  for (int i = 0; i + 1 < std::ssize(places); ++i) {
    const bool lasts = places[i].is_fork && ++forks <= lasting_forks;
    const int64_t edited = std::max(prompt_tokens - places[i + 1].tokens, nearest_rung);
    if (!lasts && prompt_tokens - before <= ladder_ratio * edited) {
      spare.push_back(i);
    } else {
      before = places[i].tokens;
    }
  }
  return spare;
}

}  // namespace sluice
