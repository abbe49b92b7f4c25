#include "backend/recurrent_trial.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/sizes.h"

namespace sluice::testing {
namespace {

using Floats = std::vector<float>;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

// Feeds an operation each sequence's input rows as the schedule says, and collects its output rows.
class Driver {
 public:
  Driver(Rig& rig, const Schedule& schedule, int in_width, int out_width, uint64_t state_bytes)
      : rig_(rig), schedule_(schedule), inputs_(schedule[0].size()), outputs_(schedule[0].size()) {
    int tokens = 0;
    for (size_t s = 0; s < inputs_.size(); ++s) {
      int length = 0;
      for (const std::vector<int>& new_tokens : schedule) {
        length += new_tokens[s];
      }
      inputs_[s] = rig.uniform(static_cast<size_t>(length) * in_width, -2, 2);
      tokens += length;
    }
    rig.backend().reserve(plain_limits(tokens, width_multiple));
    pages_.resize(tokens);
    in = rig.blank_rows(tokens, in_width);
    out = rig.blank_rows(tokens, out_width);
    // Ours is the second of two layers in each slot.
    slots = {rig.copy(std::vector(4 * inputs_.size() * state_bytes, std::byte{0xFF})) + state_bytes, 2 * state_bytes};
  }

  // `issue` is given the step's output rows. `expect` turns a whole sequence's inputs into its outputs.
  Outcome run(FunctionRef<void(const Rows&)> issue, FunctionRef<std::vector<Vector>(const Floats&)> expect) {
    for (const std::vector<int>& new_tokens : schedule_) {
      step(new_tokens, issue);
    }
    Outcome outcome;
    for (size_t s = 0; s < inputs_.size(); ++s) {
      int row = 0;
      for (const Vector& expected : expect(inputs_[s])) {
        outcome.add_row(row_of(outputs_[s], row++, out.width), expected);
      }
    }
    return outcome;
  }

  Rows in;
  Rows out;
  StateSlots slots;

 private:
  void step(const std::vector<int>& new_tokens, FunctionRef<void(const Rows&)> issue) {
    std::vector<StepSequence> sequences;
    Floats rows;
    for (size_t s = 0; s < new_tokens.size(); ++s) {
      if (new_tokens[s] > 0) {
        const auto position = static_cast<int>(outputs_[s].size() / out.width);
        const auto slot = static_cast<int32_t>(2 * (new_tokens.size() - s) - 1);
        sequences.push_back({.tokens = new_tokens[s], .position = position, .pages = pages_, .state = slot});
        const auto first = inputs_[s].begin() + position * in.width;
        rows.insert(rows.end(), first, first + new_tokens[s] * in.width);
      }
    }
    const std::vector<int32_t> tokens(rows.size() / in.width);
    const Rows results{out.data, static_cast<int>(tokens.size()), out.width};
    rig_.backend().upload(in.data, std::as_bytes(std::span(rows)));
    rig_.backend().run({.tokens = tokens, .sequences = sequences}, [&] { issue(results); });
    const Floats fetched = rig_.fetch(results);
    auto next = fetched.begin();
    for (size_t s = 0; s < new_tokens.size(); next += new_tokens[s++] * out.width) {
      outputs_[s].insert(outputs_[s].end(), next, next + new_tokens[s] * out.width);
    }
  }

  Rig& rig_;
  const Schedule& schedule_;
  std::vector<Floats> inputs_;
  std::vector<Floats> outputs_;
  std::vector<int32_t> pages_;
};

// A row is the input, its gate, the output's gate, and one more number, which leaves the next row unaligned.
struct ConvolutionFormula {
  ConvolutionTrial trial;
  Floats weights;
  Floats bias;

  int row_width() const { return 3 * trial.channels + 1; }

  std::vector<Vector> operator()(const Floats& rows) const {
    std::vector<Vector> out(rows.size() / row_width(), Vector(trial.channels));
    for (int t = 0; t < std::ssize(out); ++t) {
      for (int c = 0; c < trial.channels; ++c) {
        double sum = bias.empty() ? 0 : bias[c];
        for (int age = 0; age < trial.taps && age <= t; ++age) {
          const float* x = &rows[(t - age) * row_width() + c];
          sum += double{weights[(c + 1) * trial.taps - 1 - age]} * x[0] * (trial.gated ? x[trial.channels] : 1);
        }
        out[t][c] = sum * (trial.gated ? rows[t * row_width() + 2 * trial.channels + c] : sigmoid(sum));
      }
    }
    return out;
  }
};

// Where each input starts in a row.
struct ScanRow {
  explicit ScanRow(const ScanTrial& trial)
      : keys(trial.shape.key_width()),
        values(2 * keys),
        gates(values + trial.shape.value_width()),
        steps(gates + trial.shape.value_width()),
        strengths(steps + trial.shape.heads),
        width(round_up(2 * strengths - steps, width_multiple)) {}

  int keys, values, gates, steps, strengths, width;
};

struct ScanFormula {
  ScanTrial trial;
  Floats step_bias;
  Floats rates;
  Floats skips;
  Floats norm_weight;

  bool is_delta() const { return trial.rule == ScanRule::gated_delta; }

  Vector address(const float* from) const {
    Vector x(from, from + trial.shape.key_size);
    const double length = std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 1e-6));
    std::ranges::transform(x, x.begin(), [&](double value) { return is_delta() ? value / length : value; });
    return x;
  }

  // Appends a head's y. `state` has a vector for each of its columns.
  void advance(int head, const float* row, std::span<Vector> state, Vector& y) const {
    const ScanShape& shape = trial.shape;
    const ScanRow at(trial);
    const int sharers = shape.heads / shape.groups;
    const int group = shape.order == HeadOrder::grouped ? head / sharers : head % shape.groups;
    const Vector query = address(row + group * shape.key_size);
    const Vector key = address(row + at.keys + group * shape.key_size);
    const double step = std::log1p(std::exp(double{row[at.steps + head]} + step_bias[head]));
    const double decay = std::exp(rates[head] * step);
    for (Vector& column : state) {
      const double value = row[at.values + y.size()];
      std::ranges::transform(column, column.begin(), [&](double x) { return x * decay; });
      const double recalled = std::inner_product(key.begin(), key.end(), column.begin(), 0.0);
      const double written = is_delta() ? sigmoid(row[at.strengths + head]) * (value - recalled) : step * value;
      std::ranges::transform(column, key, column.begin(), [&](double x, double k) { return x + k * written; });
      const double answer = std::inner_product(query.begin(), query.end(), column.begin(), 0.0);
      y.push_back(is_delta() ? answer / std::sqrt(shape.key_size) : answer + skips[head] * value);
    }
  }

  Vector finished(Vector y, const float* gates) const {
    const auto gated = [&](Vector x) {
      std::transform(x.begin(), x.end(), gates, x.begin(), [](double a, double g) { return a * g * sigmoid(g); });
      return x;
    };
    if (is_delta()) {
      return gated(normed(y, norm_weight, test_epsilon));
    }
    y = normed(gated(y), Floats(y.size() / trial.shape.groups, 1), test_epsilon);
    std::ranges::transform(y, norm_weight, y.begin(), std::multiplies());
    return y;
  }

  std::vector<Vector> operator()(const Floats& rows) const {
    const ScanShape& shape = trial.shape;
    const ScanRow at(trial);
    std::vector<Vector> state(shape.value_width(), Vector(shape.key_size));
    std::vector<Vector> out;
    for (size_t first = 0; first < rows.size(); first += at.width) {
      Vector y;
      for (int head = 0; head < shape.heads; ++head) {
        advance(head, &rows[first], std::span(state).subspan(y.size(), shape.value_size), y);
      }
      out.push_back(finished(y, &rows[first + at.gates]));
    }
    return out;
  }
};

}  // namespace

Outcome try_convolution(Rig& rig, const ConvolutionTrial& trial, const Schedule& schedule) {
  rig.random().seed(1);
  const int channels = trial.channels;
  const ConvolutionFormula formula{trial, rig.uniform(channels * trial.taps, -1, 1),
                                   rig.uniform(trial.bias ? channels : 0, -1, 1)};
  Driver driver(rig, schedule, formula.row_width(), channels, history_bytes(channels));
  Convolve op{.in = columns_of(driver.in),
              .in_gate = trial.gated ? columns_of(driver.in, channels) : Columns{},
              .out_gate = trial.gated ? columns_of(driver.in, 2 * channels) : Columns{},
              .weights = rig.copy(formula.weights),
              .bias = rig.copy(formula.bias),
              .taps = trial.taps,
              .applies_silu = !trial.gated,
              .history = driver.slots};
  const auto issue = [&](const Rows& out) {
    op.out = out;
    rig.backend().recurrent().convolve(op);
  };
  return driver.run(issue, formula);
}

Outcome try_scan(Rig& rig, const ScanTrial& trial, const Schedule& schedule) {
  rig.random().seed(1);
  const ScanShape& shape = trial.shape;
  const bool is_delta = trial.rule == ScanRule::gated_delta;
  ScanFormula formula{trial, rig.uniform(shape.heads, -2, 0), rig.uniform(shape.heads, -0.2F, 0),
                      rig.uniform(shape.heads, -1, 1),
                      rig.random_norm_weight(is_delta ? shape.value_size : shape.value_width())};
  // One head forgets everything at once, with steps whose exponential no float holds.
  formula.step_bias.back() = 100;
  formula.rates.back() = -1;
  const ScanRow at(trial);
  Driver driver(rig, schedule, at.width, shape.value_width(), shape.state_bytes());
  Scan op{.rule = trial.rule,
          .shape = shape,
          .queries = columns_of(driver.in),
          .keys = columns_of(driver.in, at.keys),
          .values = columns_of(driver.in, at.values),
          .gates = columns_of(driver.in, at.gates),
          .steps = columns_of(driver.in, at.steps),
          .strengths = is_delta ? columns_of(driver.in, at.strengths) : Columns{},
          .step_bias = rig.copy(formula.step_bias),
          .rates = rig.copy(formula.rates),
          .skips = is_delta ? nullptr : rig.copy(formula.skips),
          .norm = {rig.copy(formula.norm_weight), is_delta ? shape.value_size : shape.value_width() / shape.groups,
                   test_epsilon},
          .state = driver.slots};
  const auto issue = [&](const Rows& out) {
    op.out = out;
    rig.backend().recurrent().scan(op);
  };
  return driver.run(issue, formula);
}

}  // namespace sluice::testing
