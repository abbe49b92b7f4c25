#include "backend/trials.h"

namespace sluice::testing {
namespace {

// The host's copy of one projection's operands.
struct Operands {
  Weights weights;
  std::vector<float> bias;
  std::vector<float> before;  // [tokens, rows] if it accumulates
};

Vector expected_row(const Operands& operands, const Vector& x, int token, float scale) {
  Vector out = product(operands.weights, x);
  for (size_t i = 0; i < out.size(); ++i) {
    out[i] = scale * (out[i] + (operands.bias.empty() ? 0 : operands.bias[i]));
    out[i] += operands.before.empty() ? 0 : operands.before[token * out.size() + i];
  }
  return out;
}

}  // namespace

Outcome try_projection(Rig& rig, const ProjectionTrial& trial) {
  const int width = trial.matrices.front().columns;
  rig.backend().reserve(plain_limits(trial.tokens, width));
  const std::vector<float> in =
      rig.uniform(static_cast<size_t>(trial.tokens) * width, -trial.input_size, trial.input_size);
  const std::vector<float> norm_weight = rig.random_norm_weight(trial.norm ? width : 0);

  std::vector<Operands> operands;
  std::vector<Projection> projections;
  for (const MatrixShape& shape : trial.matrices) {
    operands.push_back({rig.random_weights(shape), rig.uniform(trial.bias ? shape.rows : 0, -1, 1),
                        rig.uniform(trial.accumulate ? trial.tokens * shape.rows : 0, -1, 1)});
    const Operands& own = operands.back();
    projections.push_back(
        {.matrix = rig.place(own.weights),
         .bias = rig.copy(own.bias),
         .scale = trial.scale,
         .accumulate = trial.accumulate,
         .out = trial.accumulate ? rig.rows(own.before, shape.rows) : rig.blank_rows(trial.tokens, shape.rows)});
  }
  rig.backend().project({rig.rows(in, width), rig.place_norm(norm_weight), projections});

  Outcome outcome;
  for (size_t i = 0; i < projections.size(); ++i) {
    const std::vector<float> out = rig.fetch(projections[i].out);
    for (int token = 0; token < trial.tokens; ++token) {
      const Vector x = normed(widened(row_of(in, token, width)), norm_weight, test_epsilon);
      outcome.add_row(row_of(out, token, projections[i].out.width), expected_row(operands[i], x, token, trial.scale));
    }
  }
  return outcome;
}

}  // namespace sluice::testing
