// How safetensors hold a matrix that is not rows of whole blocks: transposed, interleaved, or apart from its scales.
#pragma once

#include <array>
#include <cstdint>

#include "format/stored_matrix.h"

namespace sluice {

// What a grid's cells hold. In a byte or a word of nibbles, the first is the lowest.
enum class Cell : uint8_t {
  none,
  f32,
  f16,
  bf16,
  i32,
  i64,
  e4m3,
  e8m0,
  e2m1_pair,    // two neighbours in a row
  int4_pair,    // the same, each 8 more than its value
  zero_points,  // a 32-bit word with those of eight rows, each 8 more than its value
};

constexpr int bytes_of(Cell cell) {
  constexpr std::array bytes{0, 4, 2, 2, 4, 8, 1, 1, 1, 1, 4};
  return bytes[static_cast<size_t>(cell)];
}

// One of the tensors that make up a matrix. Each cell speaks for a rectangle of weights.
struct Grid {
  Cell cell = Cell::none;
  int cell_rows = 1;
  int cell_columns = 1;
  uint64_t row_step_bytes = 0;  // to the cell below
  uint64_t column_step_bytes = 0;

  explicit operator bool() const { return cell != Cell::none; }
  uint64_t offset_of(int row, int column) const {
    return row / cell_rows * row_step_bytes + column / cell_columns * column_step_bytes;
  }
  bool operator==(const Grid&) const = default;
};

// A rectangle of a matrix. Its columns are whole blocks.
struct Tile {
  int row = 0;
  int rows = 0;
  int column = 0;
  int columns = 0;
};

struct ByteRange {
  uint64_t begin = 0;
  uint64_t end = 0;

  uint64_t size() const { return end - begin; }
};

// Shared by all matrices that are laid out alike.
struct Packing {
  // `extra` is NVFP4's scale for a whole matrix, or the zero points of integers.
  enum Role { codes, scales, extra, roles };

  std::array<Grid, roles> grids;
  // Where gate and up are fused, the grids cover both, and these pick one's rows.
  int first_row = 0;
  int row_stride = 1;
  bool is_transposed = false;
  bool extra_divides = false;

  int grid_row(int row) const { return first_row + row * row_stride; }

  // From the first cell that the tile needs to the last, counted from the grid's start.
  ByteRange range_of(int role, const Tile& tile) const {
    const Grid& grid = grids[role];
    return {grid.offset_of(grid_row(tile.row), tile.column),
            grid.offset_of(grid_row(tile.row + tile.rows - 1), tile.column + tile.columns - 1) + bytes_of(grid.cell)};
  }
  bool operator==(const Packing&) const = default;
};

struct GridStart {
  int file = 0;
  uint64_t offset = 0;

  bool operator==(const GridStart&) const = default;
};

inline GridStart start_of(const StoredMatrix& matrix, int role) {
  if (role == Packing::codes) {
    return {matrix.file, matrix.offset};
  }
  const FilePlace& place = matrix.companions[role - 1];
  return {static_cast<int>(place.file), place.offset};
}

}  // namespace sluice
