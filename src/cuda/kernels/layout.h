// How weights and activations lie in GPU memory. Both follow the operands of one tensor-core product.
//
// A matrix is a run of strips of 16 rows. A warp walks along a strip in steps of 128 columns, and each of its lanes
// takes one group of 32 columns from two rows. A strip is contiguous, and its bytes are in the order of those reads.
#pragma once

#include <vector_types.h>

#include <cstddef>
#include <cstdint>

#include "base/sizes.h"
#include "cuda/kernels/packing.h"
#include "format/tensor_type.h"

namespace sluice::cuda {

inline constexpr int warp_lanes = 32;
inline constexpr int strip_rows = 16;
inline constexpr int group_columns = 32;
inline constexpr int step_columns = 4 * group_columns;
// Two steps: a block of the K formats, and eight columns for each lane.
inline constexpr int round_columns = 2 * step_columns;
static_assert(step_slots == 4 * strip_rows);

// A placed matrix.
struct Strips {
  const std::byte* data = nullptr;
  TensorType type = TensorType::f32;
  int rows = 0;
  int columns = 0;
  int strip_bytes = 0;
  Packing packing;
};

// F32 keeps its rows as they are. All other types are padded with zeros to whole steps and strips.
constexpr uint64_t strip_bytes(const MatrixShape& shape) {
  if (const Packing packing = packing_of(shape.type); packing.group_bytes > 0) {
    return packing.bytes(ceil_div(shape.columns, step_columns));
  }
  const int columns = shape.type == TensorType::f32 ? shape.columns : round_up(shape.columns, step_columns);
  return MatrixShape{shape.type, strip_rows, columns}.bytes();
}

constexpr uint64_t arranged_bytes(const MatrixShape& shape) {
  return shape.type == TensorType::f32 ? shape.bytes() : ceil_div(shape.rows, strip_rows) * strip_bytes(shape);
}

constexpr Strips strips_of(const MatrixShape& shape, const std::byte* data = nullptr) {
  return {data, shape.type, shape.rows, shape.columns, static_cast<int>(strip_bytes(shape)), packing_of(shape.type)};
}

// Eight consecutive numbers of a row, in half precision.
using Eight = uint4;

// Activations as tensor cores take them. A row is scaled to fill the range of half precision, and padded with zeros
// to whole steps.
struct StagedRows {
  Eight* eights = nullptr;   // [rows, staged_eights(width)], each row in the order of `staged_position`
  float* factors = nullptr;  // [rows]: what a product with that row must be multiplied by
};

constexpr int staged_eights(int width) { return round_up(width, step_columns) / 8; }

// Lanes that work on the four groups of a step read side by side: all their first Eights, then all their second.
constexpr int staged_position(int eight) { return (eight & ~15) | (eight & 3) << 2 | (eight >> 2 & 3); }

}  // namespace sluice::cuda
