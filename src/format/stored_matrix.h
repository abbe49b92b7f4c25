// Where one matrix lies in a model's files.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "format/tensor_type.h"

namespace sluice {

struct Packing;

// In eight bytes, as a model may have 70,000 matrices with two of these each.
struct FilePlace {
  static constexpr int offset_bits = 47;

  uint64_t file : 64 - offset_bits = 0;
  uint64_t offset : offset_bits = 0;
};

struct StoredMatrix {
  MatrixShape shape;
  int file = 0;  // an index into Checkpoint::files()
  uint64_t offset = 0;
  // Null where the bytes at `offset` are the matrix. Otherwise its codes are there, and it has to be assembled.
  std::shared_ptr<const Packing> packing;
  std::array<FilePlace, 2> companions;  // where the packing's other grids start
};

}  // namespace sluice
