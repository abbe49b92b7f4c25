#include "experts/band.h"

#include <algorithm>

#include "base/pages.h"
#include "format/assemble.h"

namespace sluice {
namespace {

// Halves of a matrix that is not transposed lie apart, though their grids start together.
bool share_lines(const StoredMatrix& gate, const StoredMatrix& up) {
  return gate.packing && up.packing && gate.file == up.file && gate.offset == up.offset &&
         (gate.packing->is_transposed || gate.packing->row_stride > 1);
}

}  // namespace

Band::Band(const StoredExpert& expert, int part, int first_line, uint64_t bytes)
    : matrices_(&expert[part]), parts_(part == 0 && share_lines(expert[0], expert[1]) ? 2 : 1) {
  // Equal bands, so that a matrix does not end in a sliver.
  const int left = lines() - first_line;
  cover(first_line, round_up(ceil_div(left, ceil_div(left, lines_within(bytes))), line_multiple()));
}

// Columns come in whole blocks, and in enough floats to fill a cache line.
int Band::line_multiple() const {
  return is_transposed() ? std::max(32, layout_of(matrices_[0].shape.type).block_weights) : 1;
}

int Band::lines_within(uint64_t bytes) const {
  const Packing& packing = *matrices_[0].packing;
  const Grid& codes = packing.grids[Packing::codes];
  const uint64_t line_bytes =
      is_transposed() ? codes.column_step_bytes / codes.cell_columns : codes.row_step_bytes * packing.row_stride;
  const auto count = static_cast<int>(bytes / std::max<uint64_t>(line_bytes, 1));
  return std::max(round_down(count, line_multiple()), line_multiple());
}

void Band::cover(int first_line, int count) {
  const MatrixShape& shape = matrices_[0].shape;
  count = std::min(count, lines() - first_line);
  tile_ = is_transposed() ? Tile{0, shape.rows, first_line, count} : Tile{first_line, count, 0, shape.columns};
}

int Band::end_line() const { return is_transposed() ? tile_.column + tile_.columns : tile_.row + tile_.rows; }
bool Band::is_last() const { return end_line() == lines(); }

int Band::grids() const {
  const auto& grids = matrices_[0].packing->grids;
  return static_cast<int>(std::ranges::find(grids, Cell::none, &Grid::cell) - grids.begin());
}

ByteRange Band::range_of(int grid) const {
  const uint64_t start = start_of(matrices_[0], grid).offset;
  return {start + matrices_[0].packing->range_of(grid, tile_).begin,
          start + matrices_[parts_ - 1].packing->range_of(grid, tile_).end};
}

uint64_t Band::aligned_bytes(int grid) const {
  const ByteRange range = range_of(grid);
  return round_up(range.end, read_alignment) - round_down(range.begin, read_alignment);
}

void Band::assemble(const std::byte* landed, const std::array<std::byte*, 2>& matrices) const {
  for (int part = 0; part < parts_; ++part) {
    const StoredMatrix& matrix = matrices_[part];
    TileSources sources{};
    const std::byte* next = landed;
    for (int grid = 0; grid < grids(); ++grid) {
      const uint64_t begin = start_of(matrix, grid).offset + matrix.packing->range_of(grid, tile_).begin;
      sources[grid] = next + (begin - round_down(range_of(grid).begin, read_alignment));
      next += aligned_bytes(grid);
    }
    sluice::assemble(*matrix.packing, matrix.shape, tile_, sources,
                     matrices[part] + tile_.row * matrix.shape.row_bytes());
  }
}

uint64_t Band::largest_bytes(const StoredExpert& expert, int part) {
  Band band(expert, part, 0, most_bytes);
  band.cover(0, band.lines_within(most_bytes));
  uint64_t bytes = 0;
  for (int index = 0; index < band.grids(); ++index) {
    // Another band may reach into one more line of cells, and start anywhere.
    const Grid& grid = expert[part].packing->grids[index];
    const uint64_t line_bytes = band.is_transposed() ? grid.column_step_bytes : grid.row_step_bytes;
    bytes += round_up(band.range_of(index).size() + line_bytes, read_alignment) + read_alignment;
  }
  return bytes;
}

uint64_t Band::landing_bytes(const ExpertCatalogue& catalogue) {
  uint64_t bytes = 0;
  for (const std::vector<StoredExpert>& layer : catalogue) {
    std::array<const Packing*, 3> measured{};
    for (const StoredExpert& expert : layer) {
      for (int part = 0; part < std::ssize(expert); ++part) {
        if (const Packing* packing = expert[part].packing.get(); packing != nullptr && packing != measured[part]) {
          measured[part] = packing;
          bytes = std::max(bytes, largest_bytes(expert, part));
        }
      }
    }
  }
  return round_up(bytes * most_at_once, huge_page_bytes);
}

}  // namespace sluice
