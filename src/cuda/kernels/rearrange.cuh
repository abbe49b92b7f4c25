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
  } else {
    with_format(type, use);
  }
}

// `stored_row` is not read for a row of padding.
template <class Format>
__device__ __forceinline__ void move_group(const Strips& matrix, std::byte* strips, const std::byte* stored_row,
                                           int row, int group) {
  if constexpr (!std::is_same_v<Format, F32Format>) {
    const bool is_padding = row >= matrix.rows || group * group_columns >= matrix.columns;
    Format::store(strips + static_cast<size_t>(row / strip_rows) * matrix.strip_bytes, group / 4,
                  row % strip_rows * 4 + group % 4,
                  is_padding ? typename Format::Group{} : Format::convert(stored_row, group, matrix.columns));
  }
}

}  // namespace sluice::cuda
