// The chance that a draft is right, from those that were. It starts at a guess, and old evidence fades.
#pragma once

namespace sluice {

class Odds {
 public:
  constexpr Odds(double guess) : guess_(guess) {}

  double chance() const { return (hits_ + guess_weight * guess_) / (trials_ + guess_weight); }

  void record(bool was_right, double kept_share = 0.97) {
    fade(kept_share);
    hits_ += was_right ? 1 : 0;
    trials_ += 1;
  }

  void fade(double kept_share) {
    hits_ *= kept_share;
    trials_ *= kept_share;
  }

 private:
  static constexpr double guess_weight = 4;  // in trials

  double guess_;
  double hits_ = 0;
  double trials_ = 0;
};

}  // namespace sluice
