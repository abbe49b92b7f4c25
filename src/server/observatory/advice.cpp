#include "server/observatory/advice.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "engine/plan.h"

namespace sluice::server {
namespace {

// The least budget in whole MiB that leaves the experts this much.
uint64_t budget_for(uint64_t room_bytes, const Division& division, const CacheBounds& cache) {
  uint64_t too_few = 0;
  uint64_t enough = ceil_div(division.budget_bytes + 2 * room_bytes, mib);
  while (enough - too_few > 1) {
    const uint64_t middle = (too_few + enough) / 2;
    (division.room_under(middle * mib, cache) >= room_bytes ? enough : too_few) = middle;
  }
  return enough * mib;
}

// Round distances from the present budget that double as they go, and the least budget that holds every expert. Where
// that is the smaller of the two, distances are taken from it.
std::vector<uint64_t> budgets_to_show(const Division& division, const CacheBounds& cache) {
  // The very smallest cache is mostly prefetched guesses, which a replay knows nothing of.
  const uint64_t least = std::max(division.minimum_bytes, budget_for(2 * cache.least_bytes, division, cache));
  uint64_t whole = budget_for(cache.most_bytes, division, cache);
  std::vector<uint64_t> budgets{division.budget_bytes};
  if (division.room_bytes < cache.most_bytes) {
    // A larger budget also spends a little more on the records of a longer context, and on larger requests.
    whole += (whole - division.budget_bytes) / 50 / mib * mib;
    budgets.push_back(whole);
  } else if (whole < division.budget_bytes && whole >= least) {
    budgets.push_back(whole);
  }
  const uint64_t origin = std::min(division.budget_bytes, whole);
  const uint64_t cached_bytes = std::min(division.room_bytes, cache.most_bytes);
  const uint64_t nearest = std::bit_floor(std::max({cached_bytes / 4, cache.most_bytes / 128, mib}));
  for (uint64_t distance = nearest; distance < cache.most_bytes; distance *= 2) {
    if (origin + distance < whole) {
      budgets.push_back(origin + distance);
    }
    if (origin >= least + distance) {
      budgets.push_back(origin - distance);
    }
  }
  std::ranges::sort(budgets);
  return budgets;
}

// "8 GiB" rather than "8.0 GiB".
std::string format_distance(uint64_t bytes) {
  return bytes % gib == 0 ? fmt::format("{} GiB", bytes / gib) : format_size(bytes);
}

std::string sum_up(const std::vector<Advice::Point>& points, size_t present, bool holds_all) {
  const Advice::Point& now = points[present];
  const auto gain = [&](const Advice::Point& point) { return point.forecast.tokens_per_s / now.forecast.tokens_per_s; };
  if (holds_all) {
    std::string text = "Every expert fits: more memory will not help";
    for (const Advice::Point& point : std::span(points).first(present) | std::views::reverse) {
      if (gain(point) < 0.85) {
        return fmt::format("{}. With {} in all: about {:.0f}% as fast", text, format_distance(point.memory_bytes),
                           100 * gain(point));
      }
    }
    return text;
  }
  const std::span larger = std::span(points).subspan(present + 1);
  const double best = gain(std::ranges::max(larger, {}, gain));
  if (best < 1.05) {
    return "Reads hide behind compute: more memory will hardly help";
  }
  // The smallest step that one would notice, or that brings nearly all that there is to gain.
  const double enough = std::min(1.5, std::max(1.05, 0.95 * best));
  const auto worth = std::ranges::find_if(larger, [&](const Advice::Point& point) { return gain(point) >= enough; });
  return fmt::format("{} more: about {:.1f} times as fast", format_distance(worth->memory_bytes - now.memory_bytes),
                     gain(*worth));
}

int count_tokens(const DecodeSteps& steps) {
  int tokens = 0;
  for (const auto& step : steps) {
    tokens += step->report.decode_tokens;
  }
  return tokens;
}

}  // namespace

uint64_t Division::room_under(uint64_t budget, const CacheBounds& cache) const {
  const auto less = [](uint64_t bytes, uint64_t taken) { return bytes - std::min(bytes, taken); };
  const auto prefix_bytes = [&](uint64_t shared_bytes) {
    return std::min(kept_prefix_bytes(shared_bytes, cache), prefixes_fill_their_share ? UINT64_MAX : context_bytes);
  };
  const uint64_t shared_now = room_bytes + context_bytes;
  const uint64_t shared = less(shared_now + budget, budget_bytes);
  return less(shared, std::max(live_bytes, less(context_bytes + prefix_bytes(shared), prefix_bytes(shared_now))));
}

Json Advice::to_json() const {
  Json curve = Json::array();
  for (const Point& point : points) {
    curve.push_back({{"memory_bytes", point.memory_bytes},
                     {"hit_rate", point.forecast.hit_rate},
                     {"tokens_per_s", point.forecast.tokens_per_s}});
  }
  return {{"memory_bytes", memory_bytes}, {"tokens", tokens}, {"text", text}, {"points", std::move(curve)}};
}

Advice advise(const ExpertCatalogue& catalogue, const DecodeSteps& steps, const Division& division,
              const Yardsticks& yardsticks) {
  const CacheBounds cache = ExpertSlots::bounds(catalogue);
  const std::vector<uint64_t> budgets = budgets_to_show(division, cache);
  const size_t present = std::ranges::find(budgets, division.budget_bytes) - budgets.begin();
  std::vector<uint64_t> capacities(budgets.size());
  std::ranges::transform(budgets, capacities.begin(), [&](uint64_t budget) {
    return ExpertSlots::slot_bytes_within(catalogue, division.room_under(budget, cache));
  });
  std::vector<ReplayedLayer> layers;
  for (const std::vector<StoredExpert>& layer : catalogue) {
    layers.push_back({static_cast<int>(layer.size()), room_for(layer.front())});
  }
  const std::vector<CurvePoint> curve = forecast_curve(layers, steps, yardsticks, capacities, present);

  Advice advice{division.budget_bytes, count_tokens(steps)};
  for (size_t i = 0; i < budgets.size(); ++i) {
    advice.points.push_back({budgets[i], curve[i]});
  }
  advice.text = sum_up(advice.points, present, division.room_bytes >= cache.most_bytes);
  return advice;
}

Advice advise_placed(const DecodeSteps& steps, uint64_t budget_bytes) {
  double seconds = 0;
  for (const auto& step : steps) {
    seconds += step->report.end_s - step->report.start_s;
  }
  const int tokens = count_tokens(steps);
  return {budget_bytes,
          tokens,
          "Every expert is on the GPU: more memory will not help",
          {{budget_bytes, {1, tokens / seconds}}}};
}

}  // namespace sluice::server
