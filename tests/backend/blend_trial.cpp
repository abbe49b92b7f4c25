#include <cmath>

#include "backend/trials.h"

namespace sluice::testing {
namespace {

// The host's copy of a Blend's operands. Those that the trial lacks are empty.
struct BlendOperands {
  std::vector<float> in;
  std::vector<float> norm_weight;
  std::vector<float> gates;
  std::vector<float> addend;
};

Vector gated(Vector x, std::span<const float> gates, Gating gating) {
  for (size_t i = 0; i < x.size() && !gates.empty(); ++i) {
    const double gate = gates[i % gates.size()];
    x[i] *= gating == Gating::plain ? gate : gating == Gating::sigmoid ? sigmoid(gate) : gate * sigmoid(gate);
  }
  return x;
}

Vector blended_row(const BlendTrial& trial, const BlendOperands& operands, int row) {
  const std::span<const float> gates = row_of(operands.gates, row, trial.gate_width);
  const std::vector<float> ones(trial.norm_group != 0 ? trial.norm_group : trial.norm_width, 1);
  Vector x = trial.in ? widened(row_of(operands.in, row, trial.width)) : Vector(trial.width);
  x = trial.gates_first ? normed(gated(x, gates, trial.gating), ones, test_epsilon)
                        : gated(normed(x, ones, test_epsilon), gates, trial.gating);
  for (int i = 0; i < trial.width; ++i) {
    x[i] *= trial.norm_width != 0 ? operands.norm_weight[i % trial.norm_width] : 1;
    x[i] = trial.scale * (x[i] + (trial.addend ? operands.addend[row * trial.width + i] : 0));
    x[i] = trial.cap != 0 ? trial.cap * std::tanh(x[i] / trial.cap) : x[i];
  }
  return x;
}

}  // namespace

Outcome try_blend(Rig& rig, const BlendTrial& trial) {
  rig.backend().reserve(plain_limits(trial.rows, width_multiple));
  const auto random_rows = [&](int width) { return rig.uniform(static_cast<size_t>(trial.rows) * width, -2, 2); };
  const auto place = [&](const std::vector<float>& values, int width) {
    return values.empty() ? Rows{} : rig.rows(values, width);
  };
  const BlendOperands operands{random_rows(trial.in ? trial.width : 0), rig.random_norm_weight(trial.norm_width),
                               random_rows(trial.gate_width), random_rows(trial.addend ? trial.width : 0)};
  Blend op{.in = place(operands.in, trial.width),
           .norm = rig.place_norm(operands.norm_weight),
           .norm_group = trial.norm_group,
           .gates = place(operands.gates, trial.gate_width),
           .gating = trial.gating,
           .gates_first = trial.gates_first,
           .addend = place(operands.addend, trial.width),
           .scale = trial.scale,
           .cap = trial.cap};
  op.out = trial.overwritten != nullptr ? op.*trial.overwritten : rig.blank_rows(trial.rows, trial.width);
  rig.backend().blend(op);

  const std::vector<float> out = rig.fetch(op.out);
  Outcome outcome;
  for (int row = 0; row < trial.rows; ++row) {
    outcome.add_row(row_of(out, row, trial.width), blended_row(trial, operands, row));
  }
  return outcome;
}

}  // namespace sluice::testing
