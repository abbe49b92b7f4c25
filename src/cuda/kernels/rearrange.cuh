// Moves weights from a file's blocks to their place in a strip. One thread moves one Group.
#pragma once

#include "cuda/kernels/formats.cuh"

namespace sluice::cuda {

// As with_format, for the layout of a file. F32 needs no rearranging.
#pragma nv_exec_check_disable
template <class Use>
__host__ __device__ __forceinline__ void with_stored_format(TensorType type, Use use) {
  if (type == TensorType::bf16) {
    use(BF16Format{});
  } else if (type == TensorType::int4) {
    use(Int4Format{});
  } else {
    with_format(type, use);
  }
}

// `stored_row` is not read for a row of padding.
template <class Format>
__device__ __forceinline__ void move_group(const Strips& matrix, std::byte* strips, const std::byte* stored_row,
                                           int row, int group) {
  const bool is_padding = row >= matrix.rows || group * group_columns >= matrix.columns;
  std::byte* strip = strips + static_cast<size_t>(row / strip_rows) * matrix.strip_bytes;
  const int slot = row % strip_rows * 4 + group % 4;
  if constexpr (is_low_bit<Format>) {
    matrix.packing.store(strip, group / 4, slot, is_padding ? Packed{} : pack(matrix.type, stored_row, group));
  } else if constexpr (!std::is_same_v<Format, F32Format>) {
    Format::store(strip, group / 4, slot,
                  is_padding ? typename Format::Group{} : Format::convert(stored_row, group, matrix.columns));
  }
}

}  // namespace sluice::cuda
