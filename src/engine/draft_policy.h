// How many drafts each stream's next step verifies: those that give the most tokens a second, or none unless they
// clearly beat a plain step. It learns what they cost from the steps so far. Pure policy, over chances and seconds.
#pragma once

#include <array>
#include <span>

#include "backend/step.h"
#include "engine/odds.h"

namespace sluice {

// What one stream could draft.
struct Offer {
  int most = 0;
  bool needs_drafter = false;                          // so that each draft costs a pass of it
  std::array<double, most_verified_tokens> chances{};  // of each, if those before it are right
  int taken = 0;                                       // the policy's answer
};

// A step that only decoded.
struct DecodeTiming {
  int streams = 0;
  int drafts = 0;
  double seconds = 0;  // without the drafter's
  int drafter_passes = 0;
  double drafter_s = 0;
};

class DraftPolicy {
 public:
  // There is one offer for each stream. At most `room` drafts are taken, and with `one_stream` all from the same offer.
  void choose(std::span<Offer> offers, int room, bool one_stream) const;
  void record(const DecodeTiming& step);

  // As Offer::chances, for the drafter. Only verifying shows these, so all streams share them.
  double drafter_chance(int depth) const { return drafter_odds_[rank_of(depth)].chance(); }
  void record_drafter(int drafts, int accepted);

 private:
  // The time of steps with some number of streams. Drafts add `fixed + each * drafts` plain steps to one.
  class Costs {
   public:
    struct Line {
      double fixed = 0;
      double each = 0;
    };

    // Whether a plain step has been timed often enough, and of late.
    bool is_known() const;
    double plain_s() const { return plain_s_; }
    Line fit(int streams) const;
    void record(const DecodeTiming& step);

   private:
    double plain_s_ = 0;
    int plain_steps_ = 0;
    int since_plain_ = 0;
    // Weighted sums for least squares, with x the drafts and y what they added: 1, x, xx, y and xy.
    std::array<double, 5> sums_{};
  };

  static int rank_of(int depth) { return depth < 3 ? depth : 3; }

  std::array<Costs, most_verified_tokens> costs_;  // by the number of streams
  std::array<Odds, 4> drafter_odds_{0.75, 0.7, 0.7, 0.7};
  double drafter_pass_s_ = 0;
  int drafter_timings_ = 0;
  double saved_for_trial_ = 0;  // in plain steps
};

}  // namespace sluice
