#include "server/observatory/speed_curve.h"

#include <algorithm>

#include "experts/eviction_policy.h"

namespace sluice::server {
namespace {

// Of a layer's missing experts, the share that the layer before it guesses; and the share of the disk's speed that
// their shallow queue reaches.
constexpr double guessed_share = 0.75;
constexpr double guess_speed_share = 0.7;

struct Totals {
  double uses = 0;
  double misses = 0;
  double seconds = 0;
};

struct Costs {
  double disk_bytes_per_s = 0;
  double compute_s_per_byte = 0;
};

int rows_of(const StepReport& step) { return step.decode_tokens + step.rejected_tokens; }

double compute_s(const StepReport& step) { return step.end_s - step.start_s - step.phases[Phase::expert_wait]; }

// The output head runs while the disk is idle, so it shows how fast weights are multiplied when nothing is being read.
// 0 where no step had a single token.
double undisturbed_expert_share(const DecodeSteps& steps, double heads_per_token) {
  std::vector<double> head_s;
  double expert_s = 0;
  for (const auto& step : steps) {
    if (rows_of(step->report) == 1) {
      head_s.push_back(step->report.phases[Phase::lm_head]);
      expert_s += step->report.phases[Phase::expert_matmul];
    }
  }
  std::ranges::sort(head_s);
  // One of the quicker ones, since the phase also holds sampling.
  return expert_s > 0 ? head_s[head_s.size() / 4] * heads_per_token * head_s.size() / expert_s : 0;
}

// Reading takes processor time too, and experts that arrive one by one are computed less efficiently. One measure of
// that is the slope of compute against bytes read, from one step to the next of the same size. It comes out too low
// where all steps read about as much, so the head's pace is the other.
double compute_s_per_byte(const DecodeSteps& steps, double heads_per_token) {
  double products = 0;
  double squares = 0;
  double expert_s = 0;
  double bytes = 0;
  for (size_t i = 1; i < steps.size(); ++i) {
    const StepReport& before = steps[i - 1]->report;
    const StepReport& step = steps[i]->report;
    if (rows_of(before) == rows_of(step)) {
      const double more_bytes = static_cast<double>(step.experts.disk_bytes) - before.experts.disk_bytes;
      products += more_bytes * (compute_s(step) - compute_s(before));
      squares += more_bytes * more_bytes;
      expert_s += step.phases[Phase::expert_matmul];
      bytes += step.experts.disk_bytes;
    }
  }
  if (squares == 0 || bytes == 0) {
    return 0;
  }
  const double share = undisturbed_expert_share(steps, heads_per_token);
  const double by_head = share > 0 ? (1 - share) * expert_s / bytes : 0;
  // Noise must not explain away more than half of the experts' time.
  return std::clamp(std::max(products / squares, by_head), 0.0, 0.5 * expert_s / bytes);
}

// Times a step as StreamedExperts runs it. A layer computes the experts that it has while the others are read, and once
// those are in, the disk turns to a guess at the next layer.
class StepClock {
 public:
  StepClock(const StepReport& step, size_t layers, const Costs& costs) : costs_(costs) {
    const double reading_s =
        std::min(costs.compute_s_per_byte * step.experts.disk_bytes, step.phases[Phase::expert_matmul]);
    usual_bytes_ = static_cast<double>(step.experts.disk_bytes) / layers;
    attention_s_ = step.phases[Phase::attention] / layers;
    expert_s_ = (step.phases[Phase::expert_matmul] - reading_s) / layers;
    seconds_ = compute_s(step) - reading_s;
  }

  void add_layer(size_t needed, double misses, double expert_bytes) {
    const double missed_bytes = misses * expert_bytes;
    const double read_s = missed_bytes / costs_.disk_bytes_per_s;
    const double left_s = read_s - std::min(guessed_share * read_s, guess_speed_share * idle_s_);
    // Half of what reading costs goes with the bytes, and half with a layer's being broken up by any read at all.
    const double breaking_bytes = missed_bytes > 0 ? std::max(usual_bytes_, expert_bytes) : 0;
    const double reading_s = costs_.compute_s_per_byte * (missed_bytes + breaking_bytes) / 2;
    const double busy_s = expert_s_ + reading_s;
    const double wait_s = std::max(0.0, left_s - busy_s * (needed - 1) / needed);
    idle_s_ = busy_s + wait_s + attention_s_ - left_s;
    seconds_ += reading_s + wait_s;
  }

  double seconds() const { return seconds_; }

 private:
  Costs costs_;
  double usual_bytes_;  // that each layer really read
  double attention_s_;  // for each layer
  double expert_s_;     // likewise, with nothing to read
  double idle_s_ = 0;   // the disk's, since the last layer's reads
  double seconds_;
};

std::vector<Totals> replay(std::span<const ReplayedLayer> layers, const DecodeSteps& steps, const Costs& costs,
                           std::span<const uint64_t> capacities_bytes) {
  std::vector<int> sizes(layers.size());
  std::ranges::transform(layers, sizes.begin(), &ReplayedLayer::experts);
  EvictionPolicy policy(sizes);
  std::vector<ReplayedCache<EvictionPolicy>> caches;
  for (const uint64_t bytes : capacities_bytes) {
    caches.emplace_back(layers, bytes, policy).fill();
  }
  std::vector<Totals> totals(caches.size());
  std::vector<int> needed;
  for (const auto& step : steps) {
    if (&step == counted(steps).data()) {
      std::ranges::fill(totals, Totals{});
    }
    policy.begin_step(rows_of(step->report));
    std::vector<StepClock> clocks(caches.size(), StepClock(step->report, layers.size(), costs));
    for (int layer = 0, first = 0, use = 0; layer < std::ssize(layers); first += sizes[layer++]) {
      for (needed.clear(); use < step->layer_ends[layer]; ++use) {
        policy.record(needed.emplace_back(first + step->experts[use]));
      }
      std::ranges::sort(needed);
      needed.erase(std::ranges::unique(needed).begin(), needed.end());
      for (size_t i = 0; i < caches.size(); ++i) {
        const double misses = caches[i].serve(layer, needed);
        totals[i].uses += needed.size();
        totals[i].misses += misses;
        clocks[i].add_layer(needed.size(), misses, layers[layer].expert_bytes);
      }
    }
    for (size_t i = 0; i < caches.size(); ++i) {
      totals[i].seconds += clocks[i].seconds();
    }
  }
  return totals;
}

// Bends a replayed figure so that the present one becomes the measured one, while `limit` stays where it is.
double anchored(double value, double present, double measured, double limit) {
  if (value == limit) {
    return limit;
  }
  return present == limit ? value : limit + (value - limit) * (measured - limit) / (present - limit);
}

}  // namespace

std::vector<CurvePoint> forecast_curve(std::span<const ReplayedLayer> layers, const DecodeSteps& steps,
                                       const Yardsticks& yardsticks, std::span<const uint64_t> capacities_bytes,
                                       size_t present) {
  uint64_t all_bytes = 0;
  for (const ReplayedLayer& layer : layers) {
    all_bytes += layer.experts * layer.expert_bytes;
  }
  const Costs costs{yardsticks.disk_bytes_per_s, compute_s_per_byte(steps, yardsticks.heads_per_token)};
  const std::vector<Totals> replayed = replay(layers, steps, costs, capacities_bytes);
  const Totals& now = replayed[present];

  Totals measured{.uses = now.uses};
  double tokens = 0;
  double least_s = 0;
  for (const auto& step : counted(steps)) {
    measured.misses += step->report.experts.misses;
    measured.seconds += step->report.end_s - step->report.start_s;
    tokens += step->report.decode_tokens;
    least_s += StepClock(step->report, layers.size(), costs).seconds();
  }
  measured.misses = std::min(measured.misses, now.uses);  // a step that failed and was repeated counts twice
  if (capacities_bytes[present] >= all_bytes) {
    measured = now;
  }

  std::vector<CurvePoint> points;
  for (size_t i = 0; i < replayed.size(); ++i) {
    const bool is_larger = capacities_bytes[i] > capacities_bytes[present];
    const double misses = anchored(replayed[i].misses, now.misses, measured.misses, is_larger ? 0 : now.uses);
    const double seconds = anchored(replayed[i].seconds, now.seconds, measured.seconds, is_larger ? least_s : 0);
    points.push_back({1 - misses / now.uses, tokens / seconds});
  }
  points[present] = {1 - measured.misses / now.uses, tokens / measured.seconds};
  return points;
}

}  // namespace sluice::server
