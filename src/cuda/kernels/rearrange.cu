// Turns a file's blocks, which lie at any address, into strips. One thread moves one Group.
#include "cuda/kernels/formats.cuh"
#include "cuda/kernels/kernels.h"

namespace sluice::cuda {
namespace {

template <class Format>
__global__ void rearrange(Strips matrix, const std::byte* stored, size_t row_bytes, std::byte* strips) {
  const int strip = blockIdx.x;
  const int step = blockIdx.y;
  const int slot = threadIdx.x;
  const int row = strip * strip_rows + slot / 4;
  const int group = 4 * step + slot % 4;
  const bool is_padding = row >= matrix.rows || group * group_columns >= matrix.columns;
  Format::store(
      strips + static_cast<size_t>(strip) * matrix.strip_bytes, step, slot,
      is_padding ? typename Format::Group{} : Format::convert(stored + row * row_bytes, group, matrix.columns));
}

template <class Format>
void launch(cudaStream_t stream, const MatrixShape& shape, const std::byte* stored, std::byte* strips) {
  if constexpr (!std::is_same_v<Format, F32Format>) {
    const dim3 blocks(ceil_div(shape.rows, strip_rows), ceil_div(shape.columns, step_columns));
    rearrange<Format><<<blocks, step_slots, 0, stream>>>(strips_of(shape), stored, shape.row_bytes(), strips);
    check(cudaGetLastError(), "rearrange weights");
  }
}

}  // namespace

void launch_rearrange(cudaStream_t stream, const MatrixShape& shape, const std::byte* stored, std::byte* strips) {
  if (shape.type == TensorType::bf16) {
    return launch<BF16Format>(stream, shape, stored, strips);
  }
  with_format(shape.type, [&]<class Format>(Format) { launch<Format>(stream, shape, stored, strips); });
}

}  // namespace sluice::cuda
