#include "format/assemble.h"

#include <algorithm>
#include <memory>

#include "base/sizes.h"
#include "format/row_packers.h"
#include "format/transpose.h"

namespace sluice {
namespace {

constexpr uint64_t chunk_bytes = 4 * mib;

class TileAssembler {
 public:
  TileAssembler(const Packing& packing, const MatrixShape& shape, const Tile& tile, const TileSources& sources,
                std::byte* rows)
      : packing_(packing),
        codes_(packing.grids[Packing::codes]),
        shape_(shape),
        tile_(tile),
        sources_(sources),
        rows_(rows) {
    for (int role = 0; role < Packing::roles; ++role) {
      origins_[role] = packing.range_of(role, tile).begin;
    }
  }

  void run() const {
    if (!packing_.is_transposed) {
      for (int row = tile_.row; row < tile_.row + tile_.rows; ++row) {
        pack(row, tile_.column, tile_.columns, cell(Packing::codes, row, tile_.column));
      }
    } else if (!packing_.grids[Packing::scales]) {
      transpose_codes(tile_, out(tile_.row, tile_.column), shape_.row_bytes());
    } else {
      transpose_and_pack();
    }
  }

 private:
  const std::byte* cell(int role, int row, int column) const {
    return sources_[role] + (packing_.grids[role].offset_of(packing_.grid_row(row), column) - origins_[role]);
  }

  std::byte* out(int row, int column) const {
    return rows_ + (row - tile_.row) * shape_.row_bytes() + MatrixShape{shape_.type, 1, column}.row_bytes();
  }

  void pack(int row, int column, int columns, const std::byte* codes) const {
    const PackedRow from{packing_,
                         packing_.grid_row(row),
                         column,
                         columns,
                         codes,
                         cell(Packing::scales, row, column),
                         cell(Packing::extra, row, column)};
    pack_row(shape_.type, from, out(row, column));
  }

  void transpose_codes(const Tile& part, std::byte* to, uint64_t to_step_bytes) const {
    transpose({cell(Packing::codes, part.row, part.column), codes_.column_step_bytes, to, to_step_bytes, part.rows,
               part.columns / codes_.cell_columns, packing_.row_stride},
              bytes_of(codes_.cell));
  }

  // Through a patch that stays in the first-level cache.
  void transpose_and_pack() const {
    constexpr int patch_rows = 64;
    constexpr int patch_columns = 256;
    std::byte patch[patch_rows][patch_columns];
    const int end_row = tile_.row + tile_.rows;
    const int end_column = tile_.column + tile_.columns;
    for (int row = tile_.row; row < end_row; row += patch_rows) {
      for (int column = tile_.column; column < end_column; column += patch_columns) {
        const Tile part{row, std::min(patch_rows, end_row - row), column, std::min(patch_columns, end_column - column)};
        transpose_codes(part, reinterpret_cast<std::byte*>(patch), patch_columns);
        for (int i = 0; i < part.rows; ++i) {
          pack(row + i, column, part.columns, patch[i]);
        }
      }
    }
  }

  const Packing& packing_;
  const Grid& codes_;
  MatrixShape shape_;
  Tile tile_;
  const TileSources& sources_;
  std::array<uint64_t, Packing::roles> origins_{};
  std::byte* rows_;
};

using Buffer = std::unique_ptr<std::byte[]>;

// A few rows of a transposed matrix are a short run in each of its columns. Those runs are put side by side, and
// `packing` is changed to say so.
Buffer read_cells(const File& file, uint64_t start, Packing& packing, int role, const Tile& tile) {
  Grid& grid = packing.grids[role];
  const ByteRange whole = packing.range_of(role, tile);
  const uint64_t column_bytes = packing.range_of(role, {tile.row, tile.rows, 0, 1}).size();
  const bool is_sparse = grid.column_step_bytes > 2 * column_bytes;
  const uint64_t runs = is_sparse ? ceil_div(tile.columns, grid.cell_columns) : 1;
  const uint64_t run_bytes = is_sparse ? column_bytes : whole.size();
  Buffer cells = std::make_unique_for_overwrite<std::byte[]>(runs * run_bytes);
  for (uint64_t run = 0; run < runs; ++run) {
    file.read(start + whole.begin + run * grid.column_step_bytes, {cells.get() + run * run_bytes, run_bytes});
  }
  if (is_sparse) {
    grid.column_step_bytes = run_bytes;
  }
  return cells;
}

void read_rows(std::span<const File> files, const StoredMatrix& matrix, const Tile& tile, std::byte* rows) {
  Packing packing = *matrix.packing;
  std::array<Buffer, Packing::roles> buffers;
  TileSources sources{};
  for (int role = 0; role < Packing::roles && packing.grids[role]; ++role) {
    const GridStart start = start_of(matrix, role);
    buffers[role] = read_cells(files[start.file], start.offset, packing, role, tile);
    sources[role] = buffers[role].get();
  }
  assemble(packing, matrix.shape, tile, sources, rows);
}

}  // namespace

void assemble(const Packing& packing, const MatrixShape& shape, const Tile& tile, const TileSources& sources,
              std::byte* rows) {
  TileAssembler(packing, shape, tile, sources, rows).run();
}

void read_assembled(std::span<const File> files, const StoredMatrix& matrix, uint64_t offset,
                    std::span<std::byte> out) {
  const uint64_t row_bytes = matrix.shape.row_bytes();
  while (!out.empty()) {
    const uint64_t lead_bytes = offset % row_bytes;
    const uint64_t rows = ceil_div(std::min(lead_bytes + out.size(), chunk_bytes), row_bytes);
    const uint64_t bytes = std::min(rows * row_bytes - lead_bytes, out.size());
    const Tile tile{static_cast<int>(offset / row_bytes), static_cast<int>(rows), 0, matrix.shape.columns};
    if (bytes == rows * row_bytes) {
      read_rows(files, matrix, tile, out.data());
    } else {
      const Buffer whole_rows = std::make_unique_for_overwrite<std::byte[]>(rows * row_bytes);
      read_rows(files, matrix, tile, whole_rows.get());
      std::copy_n(whole_rows.get() + lead_bytes, bytes, out.data());
    }
    offset += bytes;
    out = out.subspan(bytes);
  }
}

}  // namespace sluice
