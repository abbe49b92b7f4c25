// Drafts from a text's own past: what followed the longest earlier run of tokens that equals its end.
//
// Every token shows whether that guess was right, verified or not. So the odds for each length of match come free.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "engine/odds.h"

namespace sluice {

class Ngrams {
 public:
  // Takes in what `text` has gained since the last call. It must have lost nothing.
  void follow(std::span<const int32_t> text);

  // The chance of the draft at `depth`, from 0, if those before it are right. 0 with no match.
  double chance(int depth) const { return matched_ > 0 ? odds_[rank_of(matched_ + depth)].chance() : 0; }
  // Only with a match.
  void fill(std::span<const int32_t> text, std::span<int32_t> drafts) const;

 private:
  static int rank_of(int matched);
  void search(std::span<const int32_t> text);

  int seen_ = 0;
  int matched_ = 0;  // the text's last tokens, that many, also lie just before `source_`
  int source_ = 0;
  // For matches of 1, 2, 3, 4 to 5, 6 to 7, 8 to 11, 12 to 15, 16 to 31, and more.
  std::array<Odds, 9> odds_{0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.85, 0.9, 0.96};
};

}  // namespace sluice
