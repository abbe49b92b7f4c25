// Turns a file's rows, once they are in GPU memory, into strips.
#include "cuda/kernels/kernels.h"
#include "cuda/kernels/rearrange.cuh"

namespace sluice::cuda {
namespace {

// Blocks: [strips, steps].
template <class Format>
__global__ void rearrange(Strips matrix, const std::byte* stored, size_t row_bytes, std::byte* strips) {
  const int row = blockIdx.x * strip_rows + threadIdx.x / 4;
  move_group<Format>(matrix, strips, stored + row * row_bytes, row, 4 * blockIdx.y + threadIdx.x % 4);
}

}  // namespace

void launch_rearrange(cudaStream_t stream, const MatrixShape& shape, const std::byte* stored, std::byte* strips) {
  const dim3 blocks(ceil_div(shape.rows, strip_rows), ceil_div(shape.columns, step_columns));
  with_stored_format(shape.type, [&]<class Format>(Format) {
    rearrange<Format><<<blocks, step_slots, 0, stream>>>(strips_of(shape), stored, shape.row_bytes(), strips);
  });
  check(cudaGetLastError(), "rearrange weights");
}

}  // namespace sluice::cuda
