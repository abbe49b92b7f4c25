#include "backend/reference.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace sluice::testing {

void Outcome::add_row(std::span<const float> actual, const Vector& expected) {
  double difference = 0;
  double size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    difference += (actual[i] - expected[i]) * (actual[i] - expected[i]);
    size += expected[i] * expected[i];
  }
  const double relative = difference == 0 ? 0 : std::sqrt(difference / size);
  error = std::isnan(relative) ? std::numeric_limits<double>::infinity() : std::max(error, relative);
  values.insert(values.end(), actual.begin(), actual.end());
}

std::span<const float> row_of(const std::vector<float>& rows, int row, int width) {
  return std::span(rows).subspan(static_cast<size_t>(row) * width, width);
}

Vector widened(std::span<const float> values) { return {values.begin(), values.end()}; }

Vector product(const Weights& matrix, const Vector& x) {
  Vector out(matrix.shape.rows);
  for (int row = 0; row < matrix.shape.rows; ++row) {
    const std::span<const float> weights = row_of(matrix.values, row, matrix.shape.columns);
    double sum = 0;
    for (size_t i = 0; i < weights.size(); ++i) {
      sum += weights[i] * x[i];
    }
    out[row] = sum;
  }
  return out;
}

Vector plus(Vector x, const std::vector<float>& bias) {
  for (size_t i = 0; i < bias.size(); ++i) {
    x[i] += bias[i];
  }
  return x;
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

Vector normed(Vector x, const std::vector<float>& weight, double epsilon) {
  for (size_t first = 0; !weight.empty() && first < x.size(); first += weight.size()) {
    double squares = 0;
    for (size_t i = 0; i < weight.size(); ++i) {
      squares += x[first + i] * x[first + i];
    }
    const double factor = 1 / std::sqrt(squares / static_cast<double>(weight.size()) + epsilon);
    for (size_t i = 0; i < weight.size(); ++i) {
      x[first + i] *= weight[i] * factor;
    }
  }
  return x;
}

}  // namespace sluice::testing
