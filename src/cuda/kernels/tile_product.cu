// Products with many tokens, dense or grouped by expert.
//
// A block multiplies 128 rows by up to 64 tokens. Each of its four warps owns two strips, which it unpacks in
// registers, once for all the tokens. Only the activations pass through shared memory. While a step is multiplied,
// the next one's weights and activations are in flight.
#include "cuda/kernels/operands.cuh"
#include "cuda/kernels/ring.cuh"

namespace sluice::cuda {
namespace {

constexpr int tile_warps = 4;
constexpr int warp_strips = tile_rows / strip_rows / tile_warps;
constexpr int step_eights = step_columns / 8;
// An expert seldom fills its tile, so tokens are skipped in runs of this many.
constexpr int run_tokens = 16;
// How far ahead of its loads a warp asks for weights.
constexpr int rounds_ahead = 2;

struct TileJob {
  Products products;
  StagedRows staged;
  int pairs_per_row;  // 1 if dense
  int row_blocks;
  int tiles;
  // If dense:
  int rows;
  int tile_size;
  // For experts only:
  const ExpertWeights* table;
  ExpertGroups groups;
};

struct TileMemory {
  // The padding puts neighbouring tokens in different banks.
  Eight steps[2][tile_tokens][step_eights + 4];
  int staged_rows[tile_tokens];
  int out_rows[tile_tokens];
  float factors[tile_tokens];
  int expert;  // here, to spare a register
};

// A warp's sums: [strips][eights of tokens][as multiply_add has them].
using TileSums = float[warp_strips][tile_tokens / 8][4];

// A step of a low-bit type as it is loaded. It is expanded only when its turn comes.
struct PackedWeights {
  std::array<Packed, 2 * warp_strips> groups;

  __device__ __forceinline__ PackedWeights(const Strip (&strips)[warp_strips], int step) {
#pragma unroll
    for (int i = 0; i < 2 * warp_strips; ++i) {
      groups[i] = strips[0].packing.load(strips[i / 2].data, step, lane_index() + i % 2 * warp_lanes);
    }
  }
};

template <class Format>
struct TileWeights {
  using Loaded = std::conditional_t<is_low_bit<Format>, PackedWeights, TileWeights>;

  std::array<typename Format::Group, 2 * warp_strips> groups;  // rows q and q + 8 of each strip

  __device__ __forceinline__ TileWeights(const Strip (&strips)[warp_strips], int step) {
#pragma unroll
    for (int i = 0; i < 2 * warp_strips; ++i) {
      groups[i] = Format::load(strips[i / 2], step, lane_index() + i % 2 * warp_lanes);
    }
  }

  __device__ __forceinline__ TileWeights(const Loaded& loaded, TensorType type) {
    if constexpr (is_low_bit<Format>) {
      groups = Format::expand(type, loaded.groups);
    } else {
      groups = loaded.groups;
    }
  }

  template <int runs>
  __device__ __forceinline__ void multiply(TileSums& sums, const TileMemory& memory, int step) const {
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      Eight weights[warp_strips][2];
#pragma unroll
      for (int strip = 0; strip < warp_strips; ++strip) {
        weights[strip][0] = Format::unpack(groups[2 * strip], part);
        weights[strip][1] = Format::unpack(groups[2 * strip + 1], part);
      }
#pragma unroll
      for (int first = 0; first < runs * run_tokens; first += 8) {
        const Eight x = memory.steps[step % 2][first + quad_index()][4 * part + lane_in_quad()];
#pragma unroll
        for (int strip = 0; strip < warp_strips; ++strip) {
          multiply_add(sums[strip][first / 8], weights[strip][0], weights[strip][1], x);
        }
      }
    }
  }
};

// A thread copies two Eights of each step, for one token in each run. Tokens beyond the tile's last repeat it.
template <int runs>
struct StepCopier {
  const Eight* eights;
  uint32_t offsets[runs];

  __device__ __forceinline__ StepCopier(const TileJob& job, const TileMemory& memory) : eights(job.staged.eights) {
#pragma unroll
    for (int run = 0; run < runs; ++run) {
      const int source = memory.staged_rows[run * run_tokens + threadIdx.x / 8];
      offsets[run] = source * staged_eights(job.products.list[0].matrix.columns) + threadIdx.x % 8;
    }
  }

  __device__ __forceinline__ void start(TileMemory& memory, int step) const {
#pragma unroll
    for (int run = 0; run < runs; ++run) {
      const Eight* from = eights + (offsets[run] + step * step_eights);
      Eight* to = &memory.steps[step % 2][run * run_tokens + threadIdx.x / 8][threadIdx.x % 8];
      start_copy(to, from);
      start_copy(to + 8, from + 8);
    }
  }
};

__device__ __forceinline__ void describe_tokens(TileMemory& memory, const TileJob& job, const PairTile& tile) {
  const int token = threadIdx.x % tile_tokens;
  const int entry = tile.first + min(token, tile.count - 1);
  memory.out_rows[token] = job.table != nullptr ? job.groups.pairs[entry] : entry;
  memory.staged_rows[token] = memory.out_rows[token] / job.pairs_per_row;
  memory.expert = tile.expert;
  __syncthreads();
}

// Into the L2 cache: a step is too short to wait for DRAM in.
template <class Format>
__device__ __forceinline__ void prefetch_rounds(const TileJob& job, const Strip (&strips)[warp_strips], int first,
                                                int count) {
  const Strips& matrix = job.products.list[0].matrix;
  const int offset = first * round_bytes<Format>(matrix);
  const int bytes = min(count * round_bytes<Format>(matrix), matrix.strip_bytes - offset);
  if (!std::is_same_v<Format, F32Format> && bytes > 0) {
#pragma unroll
    for (const Strip& strip : strips) {
      prefetch(strip.data + offset, bytes);
    }
  }
}

// The loop is compiled for each number of runs, since a branch inside it would idle the tensor cores. These formats
// take that loss: their loads are most of the code, and so of the time to compile.
template <class Format>
constexpr bool has_one_loop = is_low_bit<Format> || std::is_same_v<Format, F32Format>;

template <int runs, class Format>
__device__ __forceinline__ void multiply_steps(TileSums& sums, TileMemory& memory, const TileJob& job,
                                               const Strip (&strips)[warp_strips], int tokens) {
  using Loaded = typename TileWeights<Format>::Loaded;
  Loaded next(strips, 0);
  prefetch_rounds<Format>(job, strips, 0, rounds_ahead);
  const StepCopier<runs> copier(job, memory);
  copier.start(memory, 0);
  memory.factors[threadIdx.x % tile_tokens] = job.staged.factors[memory.staged_rows[threadIdx.x % tile_tokens]];
  const int steps = ceil_div(strips[0].columns, step_columns);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    finish_copies();
    __syncthreads();
    const TileWeights<Format> current(next, strips[0].type);
    if (step + 1 < steps) {
      next = Loaded(strips, step + 1);
      copier.start(memory, step + 1);
    }
    if (step % 2 == 0) {
      prefetch_rounds<Format>(job, strips, step / 2 + rounds_ahead, 1);
    }
    if (has_one_loop<Format> && tokens <= run_tokens) {
      current.template multiply<1>(sums, memory, step);
    } else if (has_one_loop<Format> && tokens <= 2 * run_tokens) {
      current.template multiply<2>(sums, memory, step);
    } else {
      current.template multiply<runs>(sums, memory, step);
    }
  }
}

// A lane has a sum for each of these rows, which are eight apart, and each of these tokens.
constexpr int lane_rows = 2 * warp_strips;
constexpr int run_lane_tokens = run_tokens / 4;

__device__ __forceinline__ void store_run(const TileSums& sums, int run, const TileMemory& memory,
                                          const Product& product, int first_row, int tokens) {
  const int rows = product.matrix.rows;
  float* outs[run_lane_tokens];
  bool present[run_lane_tokens];
  float results[run_lane_tokens][lane_rows];
#pragma unroll
  for (int i = 0; i < run_lane_tokens; ++i) {
    const int token = run * run_tokens + i / 2 * 8 + 2 * lane_in_quad() + i % 2;
    const float factor = product.scale * memory.factors[token];
    outs[i] = product.out + static_cast<size_t>(memory.out_rows[token]) * rows + first_row;
    present[i] = token < tokens;
#pragma unroll
    for (int row = 0; row < lane_rows; ++row) {
      results[i][row] = factor * sums[row / 2][2 * run + i / 2][row % 2 * 2 + i % 2];
    }
  }
  const auto for_each = [&](auto use) {
#pragma unroll
    for (int i = 0; i < run_lane_tokens * lane_rows; ++i) {
      if (present[i / lane_rows] & (first_row + i % lane_rows * 8 < rows)) {
        use(results[i / lane_rows][i % lane_rows], outs[i / lane_rows], i % lane_rows * 8);
      }
    }
  };
  if (product.bias != nullptr) {
    const float* bias = product.bias + memory.expert * rows + first_row;
    for_each([&](float& result, float*, int row) { result += product.scale * bias[row]; });
  }
  // All the loads come before any store, or each would wait for the store before it.
  if (product.accumulate) {
    for_each([](float& result, float* out, int row) { result += out[row]; });
  }
  for_each([](float& result, float* out, int row) { out[row] = result; });
}

// Three blocks fit on a multiprocessor, except with the formats whose Groups take most registers.
template <class Format>
constexpr int resident_blocks =
    sizeof(typename Format::Group) < sizeof(F16Format::Group) && !is_low_bit<Format> ? 3 : 2;

template <class Format>
__global__ __launch_bounds__(tile_warps* warp_lanes,
                             resident_blocks<Format>) void multiply_tile(Stamp stamp,
                                                                         const __grid_constant__ TileJob job) {
  __shared__ TileMemory memory;
  let_next_start();
  await_previous(stamp);

  // Blocks that run together share the operand that is too large for the L2 cache: a dense matrix, or the input of
  // all the experts.
  const bool routed = job.table != nullptr;
  const int tile_index = routed ? blockIdx.x / job.row_blocks : blockIdx.x % job.tiles;
  int row_block = routed ? blockIdx.x % job.row_blocks : blockIdx.x / job.tiles;
  const int first_token = tile_index * job.tile_size;
  const PairTile tile =
      routed ? job.groups.tiles[tile_index] : PairTile{0, first_token, min(job.tile_size, job.rows - first_token)};
  if (tile.count == 0) {
    return;
  }

  const Product& product = find_product(job.products, tile_rows, row_block);
  const std::byte* data = routed ? matrix_of(job.table[tile.expert], product.expert_matrix) : product.matrix.data;
  __builtin_assume(__isGlobal(data));
  const int first_strip = (row_block * tile_warps + warp_index()) * warp_strips;
  const int last_strip = (product.matrix.rows - 1) / strip_rows;
  const Strip strips[warp_strips] = {strip_at(product.matrix, data, min(first_strip, last_strip)),
                                     strip_at(product.matrix, data, min(first_strip + 1, last_strip))};

  describe_tokens(memory, job, tile);

  TileSums sums = {};
  if constexpr (has_one_loop<Format>) {
    multiply_steps<4, Format>(sums, memory, job, strips, tile.count);
  } else if (tile.count <= run_tokens) {
    multiply_steps<1, Format>(sums, memory, job, strips, tile.count);
  } else if (tile.count <= 2 * run_tokens) {
    multiply_steps<2, Format>(sums, memory, job, strips, tile.count);
  } else if (tile.count <= 3 * run_tokens) {
    multiply_steps<3, Format>(sums, memory, job, strips, tile.count);
  } else {
    multiply_steps<4, Format>(sums, memory, job, strips, tile.count);
  }
#pragma unroll
  for (int run = 0; run < tile_tokens / run_tokens; ++run) {
    if (run * run_tokens < tile.count) {
      store_run(sums, run, memory, product, first_strip * strip_rows + quad_index(), tile.count);
    }
  }
}

void launch(Launcher& launcher, const TileJob& job) {
  with_format(job.products.list[0].matrix.type, [&]<class Format>(Format) {
    launcher.launch(multiply_tile<Format>, {dim3(job.row_blocks * job.tiles), tile_warps, 0, KernelKind::lengthy}, job);
  });
}

}  // namespace

void launch_tile_products(Launcher& launcher, const Products& products, const StagedRows& staged, int rows) {
  const int row_blocks = products.blocks(tile_rows);
  // Smaller tiles unpack each weight more often, but that costs less than idle multiprocessors do.
  int tile_size = tile_tokens;
  while (tile_size > run_tokens && row_blocks * ceil_div(rows, tile_size) <= launcher.multiprocessors()) {
    tile_size /= 2;
  }
  launch(launcher, {products, staged, 1, row_blocks, ceil_div(rows, tile_size), rows, tile_size});
}

void launch_grouped_products(Launcher& launcher, const Products& products, const StagedRows& staged, int pairs_per_row,
                             const ExpertGroups& groups, const ExpertWeights* table) {
  launch(launcher,
         {products, staged, pairs_per_row, products.blocks(tile_rows), groups.tile_count, 0, 0, table, groups});
}

}  // namespace sluice::cuda
