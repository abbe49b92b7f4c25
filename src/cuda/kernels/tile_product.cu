// Products with many tokens, dense or grouped by expert.
//
// A block multiplies 128 rows by up to 64 tokens. Each of its four warps owns two strips, which it unpacks in
// registers, once for all the tokens. Only the activations pass through shared memory. While a step is multiplied,
// the next one's weights and activations are in flight.
#include <climits>

#include "cuda/kernels/operands.cuh"

namespace sluice::cuda {
namespace {

constexpr int tile_warps = 4;
constexpr int warp_strips = tile_rows / strip_rows / tile_warps;
constexpr int step_eights = step_columns / 8;
// An expert seldom fills its tile, so tokens are skipped in runs of this many.
constexpr int run_tokens = 16;

struct TileJob {
  Products products;
  StagedRows staged;
  int row_blocks;
  int tiles;
  int rows;  // if dense
  // For experts only:
  const ExpertWeights* table;
  ExpertGroups groups;
  int pairs_per_row;
};

struct TileMemory {
  // The padding puts neighbouring tokens in different banks.
  Eight steps[2][tile_tokens][step_eights + 4];
  const Eight* sources[tile_tokens];
  int out_rows[tile_tokens];
  float factors[tile_tokens];
};

// A warp's sums: [strips][eights of tokens][as multiply_add has them].
using TileSums = float[warp_strips][tile_tokens / 8][4];

template <class Format>
struct TileWeights {
  typename Format::Group groups[warp_strips][2];

  __device__ __forceinline__ TileWeights(const Strip (&strips)[warp_strips], int step) {
#pragma unroll
    for (int strip = 0; strip < warp_strips; ++strip) {
      groups[strip][0] = Format::load(strips[strip], step, lane_index());
      groups[strip][1] = Format::load(strips[strip], step, lane_index() + warp_lanes);
    }
  }

  __device__ __forceinline__ void multiply(TileSums& sums, const TileMemory& memory, int step, int tokens) const {
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      Eight weights[warp_strips][2];
#pragma unroll
      for (int strip = 0; strip < warp_strips; ++strip) {
        weights[strip][0] = Format::unpack(groups[strip][0], part);
        weights[strip][1] = Format::unpack(groups[strip][1], part);
      }
#pragma unroll
      for (int first = 0; first < tile_tokens; first += 8) {
        if (first > 0 && first % run_tokens == 0 && first >= tokens) {
          break;
        }
        const Eight x = memory.steps[step % 2][first + quad_index()][4 * part + lane_in_quad()];
#pragma unroll
        for (int strip = 0; strip < warp_strips; ++strip) {
          multiply_add(sums[strip][first / 8], weights[strip][0], weights[strip][1], x);
        }
      }
    }
  }
};

__device__ __forceinline__ void describe_tokens(TileMemory& memory, const TileJob& job, const PairTile& tile) {
  if (threadIdx.x < tile.count) {
    const int out_row = job.table != nullptr ? job.groups.pairs[tile.first + threadIdx.x] : tile.first + threadIdx.x;
    const size_t source = out_row / job.pairs_per_row;
    memory.sources[threadIdx.x] = job.staged.eights + source * staged_eights(job.products.list[0].matrix.columns);
    memory.out_rows[threadIdx.x] = out_row;
    memory.factors[threadIdx.x] = job.staged.factors[source];
  }
  __syncthreads();
}

// Tokens beyond the last keep whatever the memory held: their sums are never stored.
__device__ __forceinline__ void start_step_copy(TileMemory& memory, int step, int tokens) {
  const int eight = threadIdx.x % step_eights;
#pragma unroll
  for (int first = 0; first < tile_tokens; first += tile_warps * warp_lanes / step_eights) {
    const int token = first + threadIdx.x / step_eights;
    if (token < tokens) {
      start_copy(&memory.steps[step % 2][token][eight], memory.sources[token] + step * step_eights + eight);
    }
  }
}

// Calls use(sum, row, token) for each of a lane's sums that is part of the result.
template <class Use>
__device__ __forceinline__ void for_each_sum(TileSums& sums, int first_row, int rows, int tokens, Use use) {
#pragma unroll
  for (int column = 0; column < tile_tokens / 4; ++column) {
    const int token = column / 2 * 8 + 2 * lane_in_quad() + column % 2;
#pragma unroll
    for (int side = 0; side < 2 * warp_strips; ++side) {
      const int row = first_row + 8 * side + quad_index();
      if (token < tokens && row < rows) {
        use(sums[side / 2][column / 2][side % 2 * 2 + column % 2], row, token);
      }
    }
  }
}

__device__ __forceinline__ void store_sums(TileSums& sums, const TileMemory& memory, const Product& product,
                                           int first_row, int tokens) {
  const int rows = product.matrix.rows;
  const auto out = [&](int row, int token) -> float& {
    return product.out[static_cast<size_t>(memory.out_rows[token]) * rows + row];
  };
  const float scale = product.scale;
  for_each_sum(sums, first_row, INT_MAX, tile_tokens,
               [&](float& sum, int, int token) { sum *= scale * memory.factors[token]; });
  if (product.bias != nullptr) {
    for_each_sum(sums, first_row, rows, tile_tokens,
                 [&](float& sum, int row, int) { sum += scale * product.bias[row]; });
  }
  // All the loads come before any store, or each would wait for the store before it.
  if (product.accumulate) {
    for_each_sum(sums, first_row, rows, tokens, [&](float& sum, int row, int token) { sum += out(row, token); });
  }
  for_each_sum(sums, first_row, rows, tokens, [&](float& sum, int row, int token) { out(row, token) = sum; });
}

template <class Format>
__global__ __launch_bounds__(tile_warps* warp_lanes,
                             is_bulky<Format> ? 2 : 3) void multiply_tile(Stamp stamp,
                                                                          const __grid_constant__ TileJob job) {
  __shared__ TileMemory memory;
  let_next_start();
  await_previous(stamp);

  // Blocks that run together share the operand that is too large for the L2 cache: a dense matrix, or the input of
  // all the experts.
  const bool routed = job.table != nullptr;
  const int tile_index = routed ? blockIdx.x / job.row_blocks : blockIdx.x % job.tiles;
  int row_block = routed ? blockIdx.x % job.row_blocks : blockIdx.x / job.tiles;
  const int first_token = tile_index * tile_tokens;
  const PairTile tile =
      routed ? job.groups.tiles[tile_index] : PairTile{0, first_token, min(tile_tokens, job.rows - first_token)};
  if (tile.count == 0) {
    return;
  }

  const Product& product = find_product(job.products, tile_rows, row_block);
  const std::byte* data = routed ? matrix_of(job.table[tile.expert], product.expert_matrix) : product.matrix.data;
  const int first_strip = (row_block * tile_warps + warp_index()) * warp_strips;
  const int last_strip = (product.matrix.rows - 1) / strip_rows;
  const Strip strips[warp_strips] = {strip_at(product.matrix, data, min(first_strip, last_strip)),
                                     strip_at(product.matrix, data, min(first_strip + 1, last_strip))};
  TileWeights<Format> next(strips, 0);
  describe_tokens(memory, job, tile);
  start_step_copy(memory, 0, tile.count);

  TileSums sums = {};
  const int steps = ceil_div(product.matrix.columns, step_columns);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    finish_copies();
    __syncthreads();
    const TileWeights<Format> current = next;
    if (step + 1 < steps) {
      next = TileWeights<Format>(strips, step + 1);
      start_step_copy(memory, step + 1, tile.count);
    }
    current.multiply(sums, memory, step, tile.count);
  }
  store_sums(sums, memory, product, first_strip * strip_rows, tile.count);
}

void launch(Launcher& launcher, const TileJob& job) {
  with_format(job.products.list[0].matrix.type, [&]<class Format>(Format) {
    launcher.launch(multiply_tile<Format>, {dim3(job.row_blocks * job.tiles), tile_warps, 0, true}, job);
  });
}

}  // namespace

void launch_tile_products(Launcher& launcher, const Products& products, const StagedRows& staged, int rows) {
  launch(launcher, {products, staged, products.blocks(tile_rows), ceil_div(rows, tile_tokens), rows, nullptr, {}, 1});
}

void launch_grouped_products(Launcher& launcher, const Products& products, const StagedRows& staged, int pairs_per_row,
                             const ExpertGroups& groups, const ExpertWeights* table) {
  launch(launcher, {products, staged, products.blocks(tile_rows), groups.tile_count, 0, table, groups, pairs_per_row});
}

}  // namespace sluice::cuda
