// Products with a handful of tokens, such as those of a batch of decode steps.
//
// A block multiplies one strip by eight tokens, and its warps take turns at the strip's steps, so even a small matrix
// fills the card. Both operands go straight from memory to the registers that feed the tensor cores.
#include <algorithm>

#include "cuda/kernels/operands.cuh"

namespace sluice::cuda {
namespace {

constexpr int most_narrow_warps = 16;
// Of each strip, while the previous kernel still runs. More could overflow the L2 cache.
constexpr int prefetched_bytes = 40 * kib;

struct NarrowJob {
  Products products;
  StagedRows staged;
  int rows;
  int token_blocks;
};

// `x` is the staged row of this lane's quad.
template <class Format>
__device__ __forceinline__ void multiply_own_steps(float (&sums)[4], const Strip& strip, const Eight* x) {
#pragma unroll 1
  for (int step = warp_index(); step * step_columns < strip.columns; step += warp_count()) {
    const auto [top, bottom] = lane_groups<Format>(strip, step);
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      multiply_add(sums, Format::unpack(top, part), Format::unpack(bottom, part),
                   x[16 * step + 4 * part + lane_in_quad()]);
    }
  }
}

// Blocks: the strips of all products, each for every eight tokens in turn, so that they meet in the L2 cache.
__global__ __launch_bounds__(most_narrow_warps* warp_lanes,
                             2) void multiply_narrow(Stamp stamp, const __grid_constant__ NarrowJob job) {
  __shared__ float warp_sums[most_narrow_warps][narrow_tokens][strip_rows];
  int strip_index = blockIdx.x / job.token_blocks;
  const int first_token = blockIdx.x % job.token_blocks * narrow_tokens;
  const Product& product = find_product(job.products, strip_rows, strip_index);
  const Strips& matrix = product.matrix;
  const Strip strip = strip_at(matrix, matrix.data, strip_index);
  if (warp_index() == 0 && first_token == 0 && matrix.type != TensorType::f32) {
    prefetch(strip.data, min(matrix.strip_bytes, prefetched_bytes));
  }
  await_previous(stamp);
  let_next_start();

  const Eight* x = job.staged.eights + min(first_token + quad_index(), job.rows - 1) * staged_eights(strip.columns);
  float sums[4] = {};
  with_format(matrix.type, [&]<class Format>(Format) { multiply_own_steps<Format>(sums, strip, x); });
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    warp_sums[warp_index()][2 * lane_in_quad() + i % 2][quad_index() + i / 2 * 8] = sums[i];
  }
  __syncthreads();

  for (int i = threadIdx.x; i < narrow_tokens * strip_rows; i += blockDim.x) {
    const int token = first_token + i / strip_rows;
    const int row = strip_index * strip_rows + i % strip_rows;
    if (token < job.rows && row < matrix.rows) {
      float* out = product.out + static_cast<size_t>(token) * matrix.rows + row;
      const float before = product.accumulate ? *out : 0;
      const float bias = product.bias != nullptr ? product.bias[row] : 0;
      const float factor = job.staged.factors[token];
      float sum = 0;
      for (int warp = 0; warp < warp_count(); ++warp) {
        sum += warp_sums[warp][i / strip_rows][i % strip_rows];
      }
      *out = before + product.scale * (sum * factor + bias);
    }
  }
}

}  // namespace

void launch_narrow_products(Launcher& launcher, const Products& products, const StagedRows& staged, int rows) {
  const int token_blocks = ceil_div(rows, narrow_tokens);
  const int blocks = products.blocks(strip_rows) * token_blocks;
  const int steps = ceil_div(products.list[0].matrix.columns, step_columns);
  // As many warps as can all be resident at once, and then no more than it takes to finish as soon.
  const int affordable =
      std::clamp(2 * most_narrow_warps / ceil_div(blocks, launcher.multiprocessors()), 4, most_narrow_warps);
  launcher.launch(multiply_narrow, {dim3(blocks), ceil_div(steps, ceil_div(steps, affordable))},
                  NarrowJob{products, staged, rows, token_blocks});
}

}  // namespace sluice::cuda
