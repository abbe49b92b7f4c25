// Makes rows of whole blocks from the grids of a packed matrix. No weight changes its value.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "base/file.h"
#include "format/packing.h"

namespace sluice {

// For each grid, the first byte of its Packing::range_of a tile.
using TileSources = std::array<const std::byte*, Packing::roles>;

// Writes the tile's part of each of its rows. `rows` is where the first of them starts. Allocates nothing.
void assemble(const Packing& packing, const MatrixShape& shape, const Tile& tile, const TileSources& sources,
              std::byte* rows);

// Any range of a packed matrix's bytes, through a few MiB of buffers.
void read_assembled(std::span<const File> files, const StoredMatrix& matrix, uint64_t offset, std::span<std::byte> out);

}  // namespace sluice
