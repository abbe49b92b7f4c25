// Products with a few tokens, which take as long as reading the weights does.
//
// A block owns one strip, and its warps take turns at the strip's rounds, so even a small matrix fills the card.
// Weights go straight from memory to the registers that feed the tensor cores. A warp's first weights are on their
// way before the previous kernel has finished. The only barrier is the last, where the warps add up their sums.
#include <algorithm>

#include "cuda/kernels/operands.cuh"

namespace sluice::cuda {
namespace {

// A kernel is built for blocks of up to this many warps, which holds it to 64 registers.
constexpr int most_warps = 32;
constexpr int narrow_tokens = 8;

struct WarpMemory {
  Eight round[warp_lanes];  // of a single row of input
  float sums[strip_rows];
  float squares;
  float weight;  // of the expert that the warp works on
};

__device__ __forceinline__ WarpMemory* warp_memories() {
  extern __shared__ WarpMemory memories[];
  return memories;
}

// One row of input, which the warp prepares for itself, a round at a time. Each round has its own scale, so no warp
// waits for another.
struct SingleRow {
  const Input& input;
  int row;
  float squares = 0;

  // Returns the factor for the round's products.
  __device__ __forceinline__ float open_round(int round) {
    const Floats x = read_input(input, row, round * round_columns + 8 * lane_index(), squares);
    const HalfRange range = half_range(largest_magnitude(x));
    __syncwarp();
    warp_memories()[warp_index()].round[staged_position(lane_index())] = rounded(x, range.to_half);
    __syncwarp();
    return range.from_half;
  }

  __device__ __forceinline__ Eight at(int position) const { return warp_memories()[warp_index()].round[position]; }
};

// Eight staged rows, one for each quad.
struct EightRows {
  const Eight* row;
  const Eight* current = nullptr;

  __device__ __forceinline__ float open_round(int round) {
    current = row + round * (round_columns / 8);
    return 1;
  }

  __device__ __forceinline__ Eight at(int position) const { return current[position]; }
};

// A warp's two rows of Groups in one step.
template <class Format>
struct StepWeights {
  typename Format::Group top;
  typename Format::Group bottom;

  __device__ __forceinline__ StepWeights(const Strip& strip, unsigned step)
      : top(Format::load(strip, step, lane_index())), bottom(Format::load(strip, step, lane_index() + warp_lanes)) {}

  template <class Source>
  __device__ __forceinline__ void multiply(float (&sums)[4], const Source& x, int step_in_round) const {
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      multiply_add(sums, Format::unpack(top, part), Format::unpack(bottom, part),
                   x.at(16 * step_in_round + 4 * part + lane_in_quad()));
    }
  }
};

// Adds to `sums` the products over rounds first, first + stride and so on. `before_input` is called once, between
// asking for the first weights and reading any input.
template <class Source, class Callback>
__device__ __forceinline__ void multiply_strip(float (&sums)[4], TensorType type, const Strip& strip, int first,
                                               int stride, Source& x, Callback before_input) {
  with_format(type, [&]<class Format>(Format) {
    const int last_step = (strip.columns - 1) / step_columns;
#pragma unroll 1
    for (int round = first; 2 * round <= last_step; round += stride) {
      // A last round of one step takes it twice, the second time against zeros.
      const int second_step = Format::record_steps == 2 ? 2 * round + 1 : min(2 * round + 1, last_step);
      const StepWeights<Format> early(strip, 2 * round);
      StepWeights<Format> late = is_bulky<Format> ? early : StepWeights<Format>(strip, second_step);
      if (round == first) {
        before_input();
      }
      const float factor = x.open_round(round);
      float products[4] = {};
      early.multiply(products, x, 0);
      if constexpr (is_bulky<Format>) {
        late = StepWeights<Format>(strip, second_step);
      }
      late.multiply(products, x, 1);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        sums[i] = fmaf(products[i], factor, sums[i]);
      }
    }
  });
}

__device__ __forceinline__ void prefetch_strip(const Strips& matrix, const Strip& strip) {
  prefetch(strip.data,
           matrix.type == TensorType::f32 ? strip.rows * strip.columns * sizeof(float) : matrix.strip_bytes);
}

// With a single row, all eight columns of the sums are the same.
__device__ __forceinline__ void publish_first_column(const float (&sums)[4]) {
  if (lane_in_quad() == 0) {
    warp_memories()[warp_index()].sums[quad_index()] = sums[0];
    warp_memories()[warp_index()].sums[quad_index() + 8] = sums[2];
  }
}

__device__ __forceinline__ float finished(const Product& product, int row, float sum) {
  return product.scale * (sum + (product.bias != nullptr ? product.bias[row] : 0));
}

struct RowJob {
  Products products;
  Input input;
  // For experts only:
  const ExpertWeights* table;
  int experts;
  Routing routing;
  Strips down;
};

// Each block of an expert's gate and up asks for a share of its down matrix, which keeps DRAM busy while this kernel
// ends and the next begins.
__device__ __forceinline__ void prefetch_down(const RowJob& job, const ExpertWeights& expert) {
  const int strips = ceil_div(job.down.rows, strip_rows);
  for (int strip = blockIdx.x; strip < strips; strip += gridDim.x) {
    prefetch_strip(job.down, strip_at(job.down, expert.down, strip));
  }
}

// Blocks: [strips of all products, pairs or 1].
__global__ __launch_bounds__(most_warps* warp_lanes) void multiply_row(Stamp stamp,
                                                                       const __grid_constant__ RowJob job) {
  int strip_index = blockIdx.x;
  const Product& product = find_product(job.products, strip_rows, strip_index);
  const bool routed = job.table != nullptr;
  const std::byte* weights = product.matrix.data;
  if (routed) {
    if (blockIdx.x + blockIdx.y + warp_index() == 0) {
      // A table is aligned only to its pointers.
      const auto start = round_down(reinterpret_cast<uintptr_t>(job.table), 16);
      prefetch(reinterpret_cast<const void*>(start), round_down<int>(job.experts * sizeof(ExpertWeights), 16));
    }
    await_previous(stamp);
    weights = matrix_of(job.table[job.routing.experts[blockIdx.y]], product.expert_matrix);
  }
  // For experts this comes after the wait, which is what lets mix_down read the routing before its own.
  let_next_start();
  const Strip strip = strip_at(product.matrix, weights, strip_index);
  if (warp_index() == 0) {
    prefetch_strip(product.matrix, strip);
    if (blockIdx.x == 0) {
      prefetch_norm(job.input.norm);
    }
  }

  const int row = strip_index * strip_rows + threadIdx.x;
  const int out_index = blockIdx.y * product.matrix.rows + row;
  SingleRow x{job.input, routed ? static_cast<int>(blockIdx.y) / job.routing.chosen : 0};
  float before = 0;
  float sums[4] = {};
  multiply_strip(sums, product.matrix.type, strip, warp_index(), warp_count(), x, [&] {
    if (!routed) {
      await_previous(stamp);
    }
    if (product.accumulate && threadIdx.x < strip.rows) {
      before = product.out[out_index];
    }
  });
  if (routed && warp_index() == warp_count() - 1) {
    prefetch_down(job, job.table[job.routing.experts[blockIdx.y]]);
  }
  publish_first_column(sums);
  warp_memories()[warp_index()].squares = warp_sum(x.squares);
  __syncthreads();

  if (threadIdx.x < strip.rows) {
    float sum = 0;
    float squares = 0;
#pragma unroll 4
    for (int warp = 0; warp < warp_count(); ++warp) {
      sum += warp_memories()[warp].sums[threadIdx.x];
      squares += warp_memories()[warp].squares;
    }
    product.out[out_index] = before + finished(product, row, sum * norm_factor(job.input.norm, squares));
  }
}

struct DownJob {
  Strips down;
  Input hidden;
  const ExpertWeights* table;
  Routing routing;
  float scale;
  float* residual;
  int warps_per_expert;
};

// Blocks: [strips, tokens]. A block takes its strip of all the token's experts, so their sum needs no second kernel.
__global__ __launch_bounds__(most_warps* warp_lanes) void mix_down(Stamp stamp, const __grid_constant__ DownJob job) {
  let_next_start();
  const int pair = blockIdx.y * job.routing.chosen + warp_index() / job.warps_per_expert;
  const int turn = warp_index() % job.warps_per_expert;
  // Past the L1 cache, which may still hold an earlier layer's routing.
  const Strip strip = strip_at(job.down, job.table[__ldcg(&job.routing.experts[pair])].down, blockIdx.x);
  warp_memories()[warp_index()].weight = job.scale * __ldcg(&job.routing.weights[pair]);
  if (turn == 0) {
    prefetch_strip(job.down, strip);
  }

  const int out_index = blockIdx.y * job.down.rows + blockIdx.x * strip_rows + threadIdx.x;
  SingleRow x{job.hidden, pair};
  float sum = 0;
  float sums[4] = {};
  multiply_strip(sums, job.down.type, strip, turn, job.warps_per_expert, x, [&] {
    await_previous(stamp);
    if (threadIdx.x < strip.rows) {
      sum = job.residual[out_index];
    }
  });
  publish_first_column(sums);
  __syncthreads();

  if (threadIdx.x < strip.rows) {
#pragma unroll 4
    for (int warp = 0; warp < warp_count(); ++warp) {
      sum = fmaf(warp_memories()[warp].weight, warp_memories()[warp].sums[threadIdx.x], sum);
    }
    job.residual[out_index] = sum;
  }
}

struct NarrowJob {
  Products products;
  StagedRows staged;
  int rows;
  int token_blocks;
};

// Blocks: the strips of all products, each for every eight tokens in turn, so that they meet in the L2 cache.
__global__ __launch_bounds__(most_warps* warp_lanes) void multiply_narrow(Stamp stamp,
                                                                          const __grid_constant__ NarrowJob job) {
  extern __shared__ float warp_sums[][narrow_tokens][strip_rows];
  let_next_start();
  int strip_index = blockIdx.x / job.token_blocks;
  const int first_token = blockIdx.x % job.token_blocks * narrow_tokens;
  const Product& product = find_product(job.products, strip_rows, strip_index);
  const Strip strip = strip_at(product.matrix, product.matrix.data, strip_index);
  if (warp_index() == 0 && first_token == 0) {
    prefetch_strip(product.matrix, strip);
  }

  EightRows x{job.staged.eights + min(first_token + quad_index(), job.rows - 1) * staged_eights(strip.columns)};
  float sums[4] = {};
  multiply_strip(sums, product.matrix.type, strip, warp_index(), warp_count(), x, [&] { await_previous(stamp); });
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    warp_sums[warp_index()][2 * lane_in_quad() + i % 2][quad_index() + i / 2 * 8] = sums[i];
  }
  __syncthreads();

  for (int i = threadIdx.x; i < narrow_tokens * strip_rows; i += blockDim.x) {
    const int token = first_token + i / strip_rows;
    const int row = strip_index * strip_rows + i % strip_rows;
    if (token < job.rows && row < product.matrix.rows) {
      float* out = product.out + static_cast<size_t>(token) * product.matrix.rows + row;
      const float before = product.accumulate ? *out : 0;
      const float factor = job.staged.factors[token];
      float sum = 0;
      for (int warp = 0; warp < warp_count(); ++warp) {
        sum += warp_sums[warp][i / strip_rows][i % strip_rows];
      }
      *out = before + finished(product, row, sum * factor);
    }
  }
}

// How many warps share the rounds of each of `strips` strips: as many as can all be resident at once, with room left
// for the next kernel to start, and then no more than it takes to finish as soon.
int warps_per_strip(const Launcher& launcher, int strips, int columns, int least, int most) {
  constexpr int resident_warps = 24;  // on each multiprocessor
  const int rounds = ceil_div(columns, round_columns);
  const int affordable = std::clamp(resident_warps * launcher.multiprocessors() / strips, least, most);
  return ceil_div(rounds, ceil_div(rounds, affordable));
}

void launch_rows(Launcher& launcher, RowJob job, int rows) {
  const int strips = job.products.blocks(strip_rows);
  const int warps = warps_per_strip(launcher, strips * rows, job.input.values.width, 4, 16);
  launcher.launch(multiply_row, {dim3(strips, rows), warps, warps * sizeof(WarpMemory)}, job);
}

}  // namespace

void launch_row_products(Launcher& launcher, const Products& products, const Input& row) {
  launch_rows(launcher, {products, row}, 1);
}

void launch_expert_gate_up(Launcher& launcher, const MixExperts& op, const Products& gate_up) {
  launch_rows(launcher, {gate_up, {op.in}, op.table, op.experts, op.routing, strips_of(op.down)},
              op.in.count * op.routing.chosen);
}

void launch_expert_down(Launcher& launcher, const MixExperts& op, const Input& hidden) {
  const int strips = ceil_div(op.down.rows, strip_rows);
  const int chosen = op.routing.chosen;
  const int each = warps_per_strip(launcher, strips * hidden.values.count, op.down.columns, 1, most_warps / chosen);
  launcher.launch(mix_down, {dim3(strips, op.in.count), each * chosen, each * chosen * sizeof(WarpMemory)},
                  DownJob{strips_of(op.down), hidden, op.table, op.routing, op.scale, op.residual.data, each});
}

void launch_narrow_products(Launcher& launcher, const Products& products, const StagedRows& staged, int rows) {
  const int token_blocks = ceil_div(rows, narrow_tokens);
  const int blocks = products.blocks(strip_rows) * token_blocks;
  const int warps = warps_per_strip(launcher, blocks, products.list[0].matrix.columns, 4, 16);
  launcher.launch(multiply_narrow, {dim3(blocks), warps, warps * sizeof(float[narrow_tokens][strip_rows])},
                  NarrowJob{products, staged, rows, token_blocks});
}

}  // namespace sluice::cuda
