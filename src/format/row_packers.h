// Joins the codes and scales of one row into blocks.
#pragma once

#include <cstddef>

#include "format/packing.h"

namespace sluice {

// Some columns of a row, with the cells of the first. The codes lie side by side.
struct PackedRow {
  const Packing& packing;
  int grid_row = 0;
  int column = 0;
  int columns = 0;
  const std::byte* codes = nullptr;
  const std::byte* scales = nullptr;
  const std::byte* extra = nullptr;
};

// The smallest type whose blocks hold such weights as they are. Where none does, that is BF16 or F32.
TensorType assembled_type(const Packing& packing, int columns);

// `type` is the assembled_type.
void pack_row(TensorType type, const PackedRow& row, std::byte* out);

}  // namespace sluice
