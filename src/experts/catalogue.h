// Where a model's routed experts lie in its files, and how much room each needs in memory.
#pragma once

#include <array>
#include <vector>

#include "base/sizes.h"
#include "experts/reader.h"
#include "format/checkpoint.h"

namespace sluice {

// Gate, up and down, in the order of ExpertPart. An expert with no gate matrix has a gate of 0 rows.
using StoredExpert = std::array<StoredMatrix, 3>;

// [layer][expert], counting only layers with routed experts. Those of one layer have the same shapes and types.
using ExpertCatalogue = std::vector<std::vector<StoredExpert>>;

// Room for the aligned range around a matrix, wherever in its file it starts.
inline uint64_t room_for(const StoredMatrix& matrix) {
  return matrix.shape.rows == 0 ? 0 : round_up(matrix.shape.bytes(), read_alignment) + read_alignment;
}

inline uint64_t room_for(const StoredExpert& expert) {
  return room_for(expert[0]) + room_for(expert[1]) + room_for(expert[2]);
}

inline uint64_t bytes_of(const StoredExpert& expert) {
  return expert[0].shape.bytes() + expert[1].shape.bytes() + expert[2].shape.bytes();
}

inline uint64_t parameters_of(const StoredExpert& expert) {
  return expert[0].shape.weights() + expert[1].shape.weights() + expert[2].shape.weights();
}

}  // namespace sluice
