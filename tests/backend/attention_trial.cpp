#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <tuple>

#include "backend/trials.h"
#include "base/sizes.h"

namespace sluice::testing {
namespace {

constexpr int32_t invalid_page = std::numeric_limits<int32_t>::max();

// All that one sequence has stored.
struct History {
  std::vector<int32_t> pages;
  std::vector<int32_t> no_pages;  // as many, all invalid
  std::vector<Vector> keys;       // [tokens][kv_heads * head_size]
  std::vector<Vector> values;
};

class AttentionRun {
 public:
  AttentionRun(Rig& rig, const AttentionTrial& trial)
      : rig_(rig),
        trial_(trial),
        query_width_(trial.heads * trial.head_size),
        key_width_(trial.kv_heads * trial.head_size),
        query_norm_(random_norm_weight(query_width_)),
        key_norm_(random_norm_weight(key_width_)),
        value_norm_(rig.random_norm_weight(trial.value_norm ? trial.head_size : 0)),
        sinks_(rig.uniform(trial.sinks ? trial.heads : 0, -2, 8)),
        histories_(trial.steps.front().size()) {
    for (int i = 0; i < trial.rotary_width / 2; ++i) {
      frequencies_.push_back(std::pow(10000.0F, -2.0F * static_cast<float>(i) / trial.rotary_width));
    }
    const StepLimits limits = find_limits();
    rig.backend().reserve(limits);
    op_ = {.queries = rig.blank_rows(limits.tokens, query_width_),
           .keys = rig.blank_rows(limits.tokens, key_width_),
           .values = rig.blank_rows(limits.tokens, key_width_),
           .head_size = trial.head_size,
           .query_norm = rig.place_norm(query_norm_),
           .key_norm = rig.place_norm(key_norm_),
           .clamp = trial.clamp,
           .rotary = {rig.copy(frequencies_), trial.rotary_width, trial.pairs, trial.magnitude},
           // Sharp enough for a few keys to dominate, so that a wrong score shows.
           .score_scale = 2 / std::sqrt(static_cast<float>(trial.head_size)),
           .window = trial.window,
           .pages = scatter_pages(ceil_div(limits.context, page_tokens)),
           .out = rig.blank_rows(limits.tokens, query_width_),
           .value_norm = rig.place_norm(value_norm_),
           .chunked = trial.chunked,
           .sinks = rig.copy(sinks_),
           .growth = trial.growth};
  }

  void step(const std::vector<int>& new_tokens, Outcome& outcome) {
    const int tokens = std::reduce(new_tokens.begin(), new_tokens.end());
    const std::vector<float> queries = refill(op_.queries, tokens);
    const std::vector<float> keys = refill(op_.keys, tokens);
    const std::vector<float> values = refill(op_.values, tokens);
    op_.out.count = tokens;
    std::vector<StepSequence> sequences;
    for (size_t s = 0; s < histories_.size(); ++s) {
      if (new_tokens[s] > 0) {
        sequences.push_back(describe(histories_[s], new_tokens[s]));
      }
    }
    const std::vector<int32_t> ids(tokens);
    rig_.backend().run({.tokens = ids, .sequences = sequences}, [&] { rig_.backend().attend(op_); });

    const std::vector<float> out = rig_.fetch(op_.out);
    for (size_t s = 0, row = 0; s < histories_.size(); ++s) {
      History& history = histories_[s];
      for (int i = 0; i < new_tokens[s]; ++i, ++row) {
        const int position = static_cast<int>(history.keys.size());
        history.keys.push_back(prepared(row_of(keys, row, key_width_), key_norm_, position));
        history.values.push_back(clamped(normed(widened(row_of(values, row, key_width_)), value_norm_, test_epsilon)));
        const Vector query = prepared(row_of(queries, row, query_width_), query_norm_, position);
        outcome.add_row(row_of(out, row, query_width_), attended(query, history));
      }
    }
  }

 private:
  std::vector<float> random_norm_weight(int row_width) {
    const int width = trial_.norms == NormSpan::head ? trial_.head_size : row_width;
    return rig_.random_norm_weight(trial_.norms == NormSpan::none ? 0 : width);
  }

  StepLimits find_limits() const {
    StepLimits limits{.sequences = static_cast<int>(histories_.size()),
                      .width = width_multiple,
                      .heads = trial_.heads,
                      .kv_heads = trial_.kv_heads,
                      .head_size = trial_.head_size};
    std::vector<int> lengths(histories_.size());
    for (const std::vector<int>& new_tokens : trial_.steps) {
      limits.tokens = std::max(limits.tokens, std::reduce(new_tokens.begin(), new_tokens.end()));
      std::ranges::transform(lengths, new_tokens, lengths.begin(), std::plus());
    }
    limits.context = std::ranges::max(lengths);
    return limits;
  }

  // Ours is the second of two layers in each page.
  KeyValuePages scatter_pages(int pages_each) {
    std::vector<int32_t> order(histories_.size() * pages_each + 3);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, rig_.random());
    for (size_t s = 0; s < histories_.size(); ++s) {
      histories_[s].pages.assign(&order[s * pages_each], &order[(s + 1) * pages_each]);
      histories_[s].no_pages.assign(pages_each, invalid_page);
    }
    const uint64_t layer_bytes = uint64_t{1} * trial_.kv_heads * head_page_bytes(trial_.page_type, trial_.head_size);
    return {rig_.copy(std::vector(order.size() * 2 * layer_bytes, std::byte{0xFF})) + layer_bytes, 2 * layer_bytes,
            trial_.page_type, trial_.windowed};
  }

  int first_visible(int position) const {
    if (trial_.window == 0) {
      return 0;
    }
    return trial_.chunked ? position / trial_.window * trial_.window : std::max(0, position + 1 - trial_.window);
  }

  StepSequence describe(History& history, int tokens) const {
    const int position = static_cast<int>(history.keys.size());
    const size_t count = ceil_div(position + tokens, page_tokens);
    const std::span pages = std::span(history.pages).first(count);
    if (!trial_.windowed) {
      return {tokens, position, pages};
    }
    std::ranges::fill(pages.first(first_visible(position) / page_tokens), invalid_page);
    return {tokens, position, std::span(history.no_pages).first(count), pages};
  }

  std::vector<float> refill(Rows& rows, int tokens) {
    rows.count = tokens;
    std::vector<float> values = rig_.uniform(static_cast<size_t>(tokens) * rows.width, -2, 2);
    rig_.backend().upload(rows.data, std::as_bytes(std::span(values)));
    return values;
  }

  Vector clamped(Vector x) const {
    for (double& value : x) {
      value = trial_.clamp > 0 ? std::clamp<double>(value, -trial_.clamp, trial_.clamp) : value;
    }
    return x;
  }

  Vector prepared(std::span<const float> row, const std::vector<float>& norm_weight, int position) const {
    Vector x = clamped(normed(widened(row), norm_weight, test_epsilon));
    const bool halves = trial_.pairs == RotaryPairs::halves;
    for (size_t i = 0; i < frequencies_.size(); ++i) {
      const double angle = static_cast<double>(position) * frequencies_[i];
      const double cosine = std::cos(angle) * trial_.magnitude;
      const double sine = std::sin(angle) * trial_.magnitude;
      for (size_t head = 0; head < x.size(); head += trial_.head_size) {
        double& first = x[head + (halves ? i : 2 * i)];
        double& second = x[head + (halves ? i + frequencies_.size() : 2 * i + 1)];
        std::tie(first, second) = std::pair(first * cosine - second * sine, first * sine + second * cosine);
      }
    }
    return x;
  }

  // For the newest token of `history`.
  Vector attended(const Vector& query, const History& history) const {
    const int end = static_cast<int>(history.keys.size());
    const int size = trial_.head_size;
    const int periods = trial_.growth.period > 0 ? end / trial_.growth.period : 0;
    const double scale = op_.score_scale * (1 + trial_.growth.rate * std::log(1.0 + periods));
    Vector out(query.size());
    for (int head = 0; head < trial_.heads; ++head) {
      const int kv_offset = head / (trial_.heads / trial_.kv_heads) * size;
      const double* own_query = &query[head * size];
      const std::span<double> own_out = std::span(out).subspan(head * size, size);
      double sum = trial_.sinks ? std::exp(sinks_[head]) : 0;
      for (int token = first_visible(end - 1); token < end; ++token) {
        const double score = std::inner_product(own_query, own_query + size, &history.keys[token][kv_offset], 0.0);
        const double weight = std::exp(score * scale);
        sum += weight;
        for (int i = 0; i < size; ++i) {
          own_out[i] += weight * history.values[token][kv_offset + i];
        }
      }
      std::ranges::transform(own_out, own_out.begin(), [&](double value) { return value / sum; });
    }
    return out;
  }

  Rig& rig_;
  const AttentionTrial& trial_;
  int query_width_;
  int key_width_;
  std::vector<float> query_norm_;
  std::vector<float> key_norm_;
  std::vector<float> value_norm_;
  std::vector<float> sinks_;
  std::vector<float> frequencies_;
  std::vector<History> histories_;
  Attend op_;
};

}  // namespace

Outcome try_attention(Rig& rig, const AttentionTrial& trial) {
  AttentionRun run(rig, trial);
  Outcome outcome;
  for (const std::vector<int>& new_tokens : trial.steps) {
    run.step(new_tokens, outcome);
  }
  return outcome;
}

}  // namespace sluice::testing
