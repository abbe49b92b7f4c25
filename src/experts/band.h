// A packed matrix comes from disk in bands: runs of the lines of its file, each of which can be assembled alone.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "experts/catalogue.h"
#include "format/packing.h"

namespace sluice {

// A line is a row of the matrix, or a column if it is transposed.
class Band {
 public:
  // No band is asked to be larger, and no more are under way at once.
  static constexpr uint64_t most_bytes = 1 * mib;
  static constexpr int most_at_once = 16;

  // The memory where that many of the catalogue's largest bands can land. 0 if no matrix is packed.
  static uint64_t landing_bytes(const ExpertCatalogue& catalogue);

  Band() = default;
  // About `bytes` of the codes of an expert's part, from `first_line` on.
  Band(const StoredExpert& expert, int part, int first_line, uint64_t bytes);

  // 2 where gate and up share their lines, so that one reading serves both.
  int parts() const { return parts_; }
  int end_line() const;
  bool is_last() const;

  int grids() const;
  int file_of(int grid) const { return start_of(matrices_[0], grid).file; }
  // In that file.
  ByteRange range_of(int grid) const;
  // Each range is read from the aligned offset before it, and lands where the one before it ends.
  uint64_t aligned_bytes(int grid) const;

  // `matrices` are where each of `parts()` starts in its slot.
  void assemble(const std::byte* landed, const std::array<std::byte*, 2>& matrices) const;

 private:
  bool is_transposed() const { return matrices_[0].packing->is_transposed; }
  int lines() const { return is_transposed() ? matrices_[0].shape.columns : matrices_[0].shape.rows; }
  int line_multiple() const;
  int lines_within(uint64_t bytes) const;
  void cover(int first_line, int count);
  static uint64_t largest_bytes(const StoredExpert& expert, int part);

  const StoredMatrix* matrices_ = nullptr;
  int parts_ = 1;
  Tile tile_;
};

}  // namespace sluice
