// The plain double-precision arithmetic that back ends are held to.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "format/tensor_type.h"

namespace sluice::testing {

using Vector = std::vector<double>;

// A matrix as a file stores it, and the numbers that it stands for.
struct Weights {
  MatrixShape shape;
  std::vector<std::byte> stored;
  std::vector<float> values;  // [rows, columns]
};

// What a back end computed, and how far off it was.
struct Outcome {
  std::vector<float> values;
  double error = 0;  // the largest |actual - expected| / |expected| of any row; infinite with a NaN

  void add_row(std::span<const float> actual, const Vector& expected);
};

std::span<const float> row_of(const std::vector<float>& rows, int row, int width);
Vector widened(std::span<const float> values);
Vector product(const Weights& matrix, const Vector& x);
// With no `bias`, x itself.
Vector plus(Vector x, const std::vector<float>& bias);
double sigmoid(double x);
// Over each run of weight.size() values. With no weight, x itself.
Vector normed(Vector x, const std::vector<float>& weight, double epsilon);

}  // namespace sluice::testing
