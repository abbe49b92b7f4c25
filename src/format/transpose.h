// Turns columns into rows.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sluice {

// to[row][column] = from[column][row * row_stride]
struct Transposition {
  const std::byte* from = nullptr;
  uint64_t from_step_bytes = 0;
  std::byte* to = nullptr;
  uint64_t to_step_bytes = 0;
  int rows = 0;
  int columns = 0;
  int row_stride = 1;  // or 2
};

// Elements have 1, 2 or 4 bytes, and may lie at any address.
void transpose(const Transposition& job, int element_bytes);

}  // namespace sluice
