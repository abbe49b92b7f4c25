#include "engine/draft_policy.h"

#include <algorithm>

namespace sluice {
namespace {

// Drafts must promise this much more speed. Estimates are noisy, and wrong drafts push useful experts out of a cache.
constexpr double least_gain = 1.12;
// Plain steps are the yardstick. A few come first, and then one in so many, since a context grows and a cache warms.
constexpr int first_plain_steps = 3;
constexpr int most_steps_between_plain = 32;
// What each plain step leaves of the evidence on drafts.
constexpr double kept_evidence = 0.998;
// Drafts that do not seem to pay are still tried now and then, or one run of bad luck would end them for good. Each
// plain step saves up this share of itself for what such a trial is expected to lose, and none counts as less than
// that.
constexpr double trial_share = 0.006;
constexpr double least_trial_loss = 0.03;
// Before anything is measured: one more token in a step of one costs this share of it, and having any drafts that.
constexpr double guessed_token_cost = 0.35;
constexpr double guessed_fixed_cost = 0.1;

// An average of recent values. The first is soon forgotten, as it paid for cold caches and for loading kernels.
void add_to_average(double& average, int count, double value) {
  average = count < 2 ? value : average + (std::min(value, 3 * average) - average) / std::min(count, 6);
}

// A longer step's time varies more, and so weighs less.
void add_point(std::array<double, 5>& sums, double x, double y) {
  const std::array terms{1.0, x, x * x, y, x * y};
  for (size_t i = 0; i < sums.size(); ++i) {
    sums[i] += terms[i] / (1 + x);
  }
}

// The chance that all that an offer has had taken are right, and the next one too.
double chance_of_next(const Offer& offer) {
  double chance = offer.taken < offer.most ? 1 : 0;
  for (int depth = 0; chance > 0 && depth <= offer.taken; ++depth) {
    chance *= offer.chances[depth];
  }
  return chance;
}

// The offer whose next draft is likeliest to be accepted, or null.
Offer* likeliest_offer(std::span<Offer> offers, bool one_stream) {
  auto best = one_stream ? std::ranges::find_if(offers, &Offer::taken) : offers.end();
  if (best == offers.end()) {
    best = std::ranges::max_element(offers, {}, chance_of_next);
  }
  return chance_of_next(*best) > 0 ? &*best : nullptr;
}

}  // namespace

bool DraftPolicy::Costs::is_known() const {
  return plain_steps_ >= first_plain_steps && since_plain_ < most_steps_between_plain;
}

// The guess counts as two steps, with no draft and with two, so that the line is defined whatever has been tried. One
// with many would set the slope for as long as few are tried, and so keep more from being tried.
DraftPolicy::Costs::Line DraftPolicy::Costs::fit(int streams) const {
  const double step_cost = 1 + guessed_token_cost * (streams - 1);
  std::array<double, 5> sums = sums_;
  for (const double drafts : {0.0, 2.0}) {
    add_point(sums, drafts, (guessed_fixed_cost + guessed_token_cost * drafts) / step_cost);
  }
  const auto [ones, x, xx, y, xy] = sums;
  const double each = std::max(0.0, (ones * xy - x * y) / (ones * xx - x * x));
  return {(y - each * x) / ones, each};
}

void DraftPolicy::Costs::record(const DecodeTiming& step) {
  for (double& sum : sums_) {
    sum *= step.drafts > 0 ? 0.98 : kept_evidence;
  }
  if (step.drafts == 0) {
    add_to_average(plain_s_, plain_steps_, step.seconds);
    plain_steps_ = std::min(plain_steps_ + 1, 1000);
    since_plain_ = 0;
  } else if (plain_s_ > 0) {
    // Far more than a step for each draft is a hiccup of the machine.
    add_point(sums_, step.drafts, std::clamp(step.seconds / plain_s_ - 1, 0.0, 2.0 + step.drafts));
    ++since_plain_;
  }
}

// Drafts are added from the likeliest on, and as many stay as gave the best speed on the way.
void DraftPolicy::choose(std::span<Offer> offers, int room, bool one_stream) const {
  const auto streams = static_cast<int>(offers.size());
  if (streams >= most_verified_tokens || !costs_[streams].is_known()) {
    return;
  }
  const Costs::Line line = costs_[streams].fit(streams);
  std::array<Offer*, most_verified_tokens> added{};
  double tokens = streams;
  double cost = 1 + line.fixed;
  double best_speed = least_gain * streams;
  int best = 0;
  int count = 0;
  int affordable = 0;  // as a trial
  while (count < std::min(room, most_verified_tokens - streams)) {
    Offer* const offer = likeliest_offer(offers, one_stream);
    if (offer == nullptr) {
      break;
    }
    // The odds of n-grams are known without trying, so a poor one has nothing to teach.
    const bool is_hopeful = offer->needs_drafter || chance_of_next(*offer) > 0.5;
    tokens += chance_of_next(*offer);
    cost += line.each + (offer->needs_drafter ? drafter_pass_s_ / costs_[streams].plain_s() : 0);
    ++offer->taken;
    added[count++] = offer;
    if (const double speed = tokens / std::max(cost, 1.0); speed > best_speed) {
      best_speed = speed;
      best = count;
    }
    if (is_hopeful && std::max(cost - tokens / streams, least_trial_loss) <= saved_for_trial_) {
      affordable = count;
    }
  }
  for (; count > (best > 0 ? best : affordable); --count) {
    --added[count - 1]->taken;
  }
}

void DraftPolicy::record(const DecodeTiming& step) {
  if (step.streams < most_verified_tokens) {
    costs_[step.streams].record(step);
  }
  saved_for_trial_ = step.drafts > 0 ? 0 : std::min(saved_for_trial_ + trial_share, 2.0);
  if (step.drafter_passes > 0) {
    add_to_average(drafter_pass_s_, drafter_timings_, step.drafter_s / step.drafter_passes);
    drafter_timings_ = std::min(drafter_timings_ + 1, 1000);
  } else {
    drafter_pass_s_ *= kept_evidence;
  }
  for (Odds& odds : drafter_odds_) {
    odds.fade(kept_evidence);
  }
}

void DraftPolicy::record_drafter(int drafts, int accepted) {
  for (int depth = 0; depth < std::min(drafts, accepted + 1); ++depth) {
    drafter_odds_[rank_of(depth)].record(depth < accepted, 0.99);
  }
}

}  // namespace sluice
