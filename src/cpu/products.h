// Matrix products shared out among the threads: any number of matrices, each with its own tokens, in one loop.
#pragma once

#include <span>

#include "cpu/workspace.h"

namespace sluice::cpu {

// Rows of activations being made ready for a matrix, in the forms that it reads.
struct Operand {
  static uint64_t bytes_for(uint64_t rows, int width);
  Operand(Scratch& scratch, uint64_t rows, int row_width, bool as_values, bool as_strips);

  float* values_of(int64_t row) const { return values == nullptr ? nullptr : values + row * width; }
  Strip* strips_of(int64_t row) const {
    return strips == nullptr ? nullptr : strips + row * ceil_div(width, strip_size);
  }

  int width;
  float* values;
  Strip* strips;
  std::span<Input> inputs;  // [rows]
};

// Norms each row and, if `as_strips`, quantises it.
std::span<const Input> prepare_inputs(Workspace& work, const Rows& in, const Norm& norm, bool as_strips);

void apply_norm(const Kernels& kernels, const Norm& norm, const float* in, int count, float* out);

// The projection of each input, into the row of `out` with the same index.
struct Product {
  Projection projection;
  std::span<const Input> inputs;
};

// activation(gate * x + gate_bias, up * x + up_bias) for each input, into the rows of `hidden` from `first_row` on.
struct GatedProduct {
  Matrix gate;
  Matrix up;
  std::span<const Input> inputs;
  int first_row;
  const float* gate_bias = nullptr;  // [rows], or none
  const float* up_bias = nullptr;
};

// A result never depends on the threads or on the other products. In bulk, nor on how many inputs its product has.
void multiply(Workspace& work, const Kernels& kernels, std::span<const Product> products);
void multiply(Workspace& work, std::span<const GatedProduct> products, const Activation& activation,
              const Operand& hidden);

}  // namespace sluice::cpu
