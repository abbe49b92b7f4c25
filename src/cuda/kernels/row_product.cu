// Products with a single row of input, which take as long as reading the weights does.
//
// A block owns one strip, and its warps take turns at the strip's rounds, so even a small matrix fills the card. A warp
// copies quantised rounds into its own ring in shared memory, the first while the previous kernel still runs. It
// prepares its own part of the input, so the only barrier is the last, where the warps add up their sums.
//
// No weight is ever dequantised. The tensor cores multiply the bare codes, and their eight columns, which one token
// cannot fill, keep the round's eight groups apart. Each group's product comes out in the lane that holds its scale.
#include <algorithm>

#include "cuda/kernels/operands.cuh"

namespace sluice::cuda {
namespace {

// A kernel is built for blocks of up to this many warps, which holds it to 80 registers.
constexpr int most_warps = 24;
static_assert(most_row_experts <= most_warps);
constexpr int most_ring_turns = 3;

// A warp's shared memory begins with this, and goes on with its ring.
struct WarpMemory {
  Eight input[warp_lanes];
  float input_sums[4][2][2];  // [place in step][step][half of the group]
  float sums[2][strip_rows];  // with one matrix, the second is free for a bias
  float squares;
  float weight;  // of the expert that the warp works on
};

// How the warps of a block divide its work and its shared memory.
struct Division {
  int strip_warps;
  int ring_turns;
  int warp_bytes;

  __device__ __forceinline__ WarpMemory& memory(int warp) const {
    extern __shared__ uint4 shared_memory[];
    return *reinterpret_cast<WarpMemory*>(reinterpret_cast<std::byte*>(shared_memory) + warp * warp_bytes);
  }
};

// One round of the input, scaled to suit half precision. Column 2t + s of the `b` holds group t of step s, and zeros.
struct RoundInput {
  Eight parts[4] = {};  // in the order x, z, y, w
  float4 sums;          // of each half of this lane's group in each step, times code_unit
  float factor;         // for products with codes

  __device__ __forceinline__ RoundInput(const Floats& x, WarpMemory& memory) {
    const HalfRange range = half_range(largest_magnitude(x));
    const Eight own = rounded(x, range.to_half);
    float sum = ((x.at[0] + x.at[1]) + (x.at[2] + x.at[3])) + ((x.at[4] + x.at[5]) + (x.at[6] + x.at[7]));
    sum += __shfl_xor_sync(all_lanes, sum, 1);
    __syncwarp();
    memory.input[lane_index()] = {own.x, own.z, own.y, own.w};
    memory.input_sums[quad_index() % 4][quad_index() / 4][lane_in_quad() / 2] = sum * range.to_half * code_unit;
    __syncwarp();
    if (quad_index() / 2 == lane_in_quad()) {
#pragma unroll
      for (int part = 0; part < 4; ++part) {
        parts[part] = memory.input[quad_index() % 2 * 16 + 4 * lane_in_quad() + part];
      }
    }
    sums = *reinterpret_cast<const float4*>(memory.input_sums[lane_in_quad()]);
    factor = range.from_half * (1 / code_unit);
  }
};

// This lane's part of the products of rows q and q + 8 with the first round of `strip`, less x.factor.
template <class Format>
__device__ __forceinline__ float2 multiply_round(const Strip& strip, const RoundInput& x) {
  constexpr int scale_parts = 4 / Format::group_scales;
  constexpr int unrolled_steps = is_low_bit<Format> ? 1 : 2;  // each holds the code of every type
  float2 total{};
#pragma unroll unrolled_steps
  for (int step = 0; step < 2; ++step) {
    // A last round of one step takes it twice, the second time against zeros.
    const int source = Format::record_steps == 2 || strip.columns > step_columns ? step : 0;
    const auto [top, bottom] = lane_groups<Format>(strip, source);
    const float2 sums = step == 0 ? float2{x.sums.x, x.sums.y} : float2{x.sums.z, x.sums.w};
#pragma unroll
    for (int first = 0; first < 4; first += scale_parts) {
      float even[4] = {};
      float odd[4] = {};
#pragma unroll
      for (int part = first; part < first + scale_parts; ++part) {
        const Eight a = Format::bare(top, part);
        const Eight b = Format::bare(bottom, part);
        multiply_add(even, {a.x, b.x, a.z, b.z}, {x.parts[part].x, x.parts[part].y});
        multiply_add(odd, {a.y, b.y, a.w, b.w}, {x.parts[part].z, x.parts[part].w});
      }
      const float sum = scale_parts == 4 ? sums.x + sums.y : first == 0 ? sums.x : sums.y;
      const float4 own =
          step == 0 ? float4{even[0], odd[0], even[2], odd[2]} : float4{even[1], odd[1], even[3], odd[3]};
      total.x += Format::rescale(top, first, own.x, own.y, sum);
      total.y += Format::rescale(bottom, first, own.z, own.w, sum);
    }
  }
  return total;
}

// A warp's turns at the same strip of `count` matrices, which are all like `matrix`. Plain numbers take too much room
// for the ring, and are read where they lie.
template <class Format, int count>
class WarpTurns {
 public:
  // Asks for the first weights.
  __device__ __forceinline__ WarpTurns(const Division& division, const Strips& matrix, int strip_index,
                                       const std::array<const std::byte*, count>& data, int first_round = warp_index())
      : division_(division),
        matrix_(matrix),
        columns_(matrix.columns),
        first_round_(first_round),
        rows_(strip_at(matrix, data[0], strip_index).rows) {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      strips_[i] = strip_at(matrix, data[i], strip_index).data;
      if constexpr (std::is_same_v<Format, F16Format>) {
        prefetch(strips_[i] + first_round * round_bytes(), round_bytes() / 2);
      }
    }
    if constexpr (uses_ring) {
#pragma unroll 1
      for (int place = 0; place < division.ring_turns; ++place) {
        fill(place, first_round + place * division.strip_warps);
      }
    }
  }

  __device__ __forceinline__ int rows() const { return rows_; }

  // Leaves the warp's sums, and that of the squares of its input, in its memory.
  __device__ __forceinline__ void multiply(const Input& input, int row) const {
    WarpMemory& memory = division_.memory(warp_index());
    float squares = 0;
    float2 sums[count] = {};
    int place = 0;
#pragma unroll 1
    for (int round = first_round_; round * round_columns < columns_; round += division_.strip_warps) {
      const RoundInput x(read_normed(input, row, round * round_columns + 8 * lane_index(), squares), memory);
      await_oldest();
#pragma unroll
      for (int i = 0; i < count; ++i) {
        const std::byte* weights = uses_ring ? ring_at(place, i) : strips_[i] + round * round_bytes();
        const float2 product = multiply_round<Format>(
            {weights, rows_, columns_ - round * round_columns, columns_, matrix_.type, matrix_.packing}, x);
        sums[i] = {fmaf(product.x, x.factor, sums[i].x), fmaf(product.y, x.factor, sums[i].y)};
      }
      if constexpr (uses_ring) {
        __syncwarp();
        fill(place, round + division_.ring_turns * division_.strip_warps);
        place = place + 1 == division_.ring_turns ? 0 : place + 1;
      }
    }
#pragma unroll
    for (int i = 0; i < count; ++i) {
      memory.sums[i][quad_index()] = quad_sum(sums[i].x);
      memory.sums[i][quad_index() + 8] = quad_sum(sums[i].y);
    }
    memory.squares = input.norm.weight != nullptr ? warp_sum(squares) : 0;
  }

 private:
  static constexpr bool uses_ring = !std::is_base_of_v<UnquantisedFormat, Format>;

  // From one round of a strip to the next.
  __device__ __forceinline__ int round_bytes() const {
    if constexpr (is_low_bit<Format>) {
      return matrix_.packing.bytes(2);
    } else if constexpr (std::is_same_v<Format, F32Format>) {
      return round_columns * sizeof(float);
    } else {
      return 2 / Format::record_steps * sizeof(typename Format::Record);
    }
  }

  __device__ __forceinline__ std::byte* ring_at(int place, int i) const {
    return reinterpret_cast<std::byte*>(&division_.memory(warp_index()) + 1) + (place * count + i) * round_bytes();
  }

  // One batch of copies, which is empty beyond the last round.
  __device__ __forceinline__ void fill(int place, int round) const {
    const int columns_left = columns_ - round * round_columns;
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const std::byte* from = strips_[i] + round * round_bytes();
      if constexpr (is_low_bit<Format>) {
        start_warp_copy(ring_at(place, i), from,
                        columns_left > step_columns ? round_bytes()
                        : columns_left > 0          ? matrix_.packing.bytes(1)
                                                    : 0);
      } else if (columns_left > step_columns) {
        start_warp_copy<2 / Format::record_steps * sizeof(typename Format::Record)>(ring_at(place, i), from);
      } else if (Format::record_steps == 1 && columns_left > 0) {
        start_warp_copy<sizeof(typename Format::Record)>(ring_at(place, i), from);
      }
    }
    end_copy_batch();
  }

  __device__ __forceinline__ void await_oldest() const {
    static_assert(most_ring_turns == 3);
    if constexpr (uses_ring) {
      division_.ring_turns == 3   ? finish_copies_but<2>()
      : division_.ring_turns == 2 ? finish_copies_but<1>()
                                  : finish_copies_but<0>();
      __syncwarp();
    }
  }

  const Division& division_;
  const Strips& matrix_;
  int columns_;
  int first_round_;
  int rows_;
  const std::byte* strips_[count];
};

// The first warp adds up what all have left. Lanes i and i + 16 get term(memory, i), summed over the warps.
template <class Term>
__device__ __forceinline__ float sum_over_warps(const Division& division, Term term) {
  float sum = 0;
#pragma unroll 4
  for (int warp = lane_index() / strip_rows; warp < warp_count(); warp += 2) {
    sum += term(division.memory(warp), lane_index() % strip_rows);
  }
  return warp_sum<strip_rows>(sum);
}

__device__ __forceinline__ float block_norm_factor(const Division& division, const Norm& norm) {
  if (norm.weight == nullptr) {
    return 1;
  }
  return norm_factor(norm, sum_over_warps(division, [](const WarpMemory& memory, int) { return memory.squares; }));
}

struct RowJob {
  Division division;
  Input input;
  Products products;
};

template <class Format>
__device__ __forceinline__ void project_strip(const Stamp& stamp, const RowJob& job, const Product& product,
                                              int strip_index) {
  const WarpTurns<Format, 1> turns(job.division, product.matrix, strip_index, {product.matrix.data});
  if (blockIdx.x + warp_index() == 0) {
    prefetch_norm(job.input.norm);
  }
  const int row = strip_index * strip_rows + threadIdx.x;
  const bool owns_row = threadIdx.x < turns.rows();
  const float bias = owns_row && product.bias != nullptr ? product.bias[row] : 0;
  await_previous(stamp);
  let_next_start();

  const float before = owns_row && product.accumulate ? product.out[row] : 0;
  turns.multiply(job.input, 0);
  __syncthreads();
  if (warp_index() == 0) {
    const float sum = sum_over_warps(job.division, [](const WarpMemory& memory, int i) { return memory.sums[0][i]; });
    const float factor = block_norm_factor(job.division, job.input.norm);
    if (owns_row) {
      product.out[row] = before + product.scale * (sum * factor + bias);
    }
  }
}

// Blocks: the strips of all the products, whose types may differ.
__global__ __launch_bounds__(most_warps* warp_lanes, 1) void project_row(Stamp stamp,
                                                                         const __grid_constant__ RowJob job) {
  int strip_index = blockIdx.x;
  const Product& product = find_product(job.products, strip_rows, strip_index);
  with_format(product.matrix.type,
              [&]<class Format>(Format) { project_strip<Format>(stamp, job, product, strip_index); });
}

struct HiddenJob {
  Input input;
  Strips up;
  const std::byte* gate;  // which is like `up`
  bool gated;
  Activation activation;
  float* hidden;
  // For experts only:
  const ExpertWeights* table;
  int experts;
  Routing routing;
  ExpertBiases biases;
  int prefetched_down_bytes;
  // Filled in by launch_hidden:
  int down_share_bytes;  // for each block to prefetch
  Division division;
};

// Without a gate, a block takes two strips of the up matrix: its own, and this one in the second half.
__device__ __forceinline__ int second_strip(const HiddenJob& job) {
  return job.gated ? blockIdx.x : min(blockIdx.x + gridDim.x, job.up.rows / strip_rows - 1);
}

// By the first 16 threads, each with its row's products in the block's two strips.
__device__ __forceinline__ void store_hidden(const HiddenJob& job, float first, float second) {
  const int first_row = blockIdx.x * strip_rows + threadIdx.x;
  const int second_row = second_strip(job) * strip_rows + threadIdx.x;
  if (job.biases.up != nullptr) {
    const int offset = job.routing.experts[blockIdx.y] * job.up.rows;
    first += (job.gated ? job.biases.gate : job.biases.up)[offset + first_row];
    second += job.biases.up[offset + second_row];
  }
  float* hidden = job.hidden + blockIdx.y * job.up.rows;
  if (job.gated) {
    hidden[first_row] = activate(job.activation, first, second);
  } else {
    hidden[first_row] = squared_relu(first);
    hidden[second_row] = squared_relu(second);
  }
}

// Blocks: [strips, pairs or 1]. A block takes the same strip of gate and up, and applies the activation.
template <class Format>
__global__ __launch_bounds__(most_warps* warp_lanes, 1) void fill_hidden(Stamp stamp,
                                                                         const __grid_constant__ HiddenJob job) {
  ExpertWeights weights{job.gate, job.up.data};
  const bool routed = job.table != nullptr;
  const int row = routed ? blockIdx.y / job.routing.chosen : 0;
  const size_t second_offset = static_cast<size_t>(second_strip(job) - blockIdx.x) * job.up.strip_bytes;
  if (routed) {
    for (int expert = threadIdx.x; blockIdx.x + blockIdx.y == 0 && expert < job.experts; expert += blockDim.x) {
      prefetch_line(&job.table[expert]);
    }
    await_previous(stamp);
    weights = job.table[job.routing.experts[blockIdx.y]];
    if (weights.up == nullptr) {
      return;
    }
  }
  const WarpTurns<Format, 2> turns(job.division, job.up, blockIdx.x,
                                   {job.gated ? weights.gate : weights.up, weights.up + second_offset});
  if (!routed) {
    await_previous(stamp);
  }
  // Only after the wait, which is what lets mix_down read the routing before its own.
  let_next_start();
  turns.multiply(job.input, row);
  // Each block asks for a share of the down matrix, which keeps DRAM busy while this kernel ends and the next begins.
  if (const int first = blockIdx.x * job.down_share_bytes; warp_index() == 0 && first < job.prefetched_down_bytes) {
    prefetch(weights.down + first, min(job.down_share_bytes, job.prefetched_down_bytes - first));
  }
  __syncthreads();
  if (warp_index() == 0) {
    const float first = sum_over_warps(job.division, [](const WarpMemory& memory, int i) { return memory.sums[0][i]; });
    const float second =
        sum_over_warps(job.division, [](const WarpMemory& memory, int i) { return memory.sums[1][i]; });
    const float factor = block_norm_factor(job.division, job.input.norm);
    if (threadIdx.x < strip_rows) {
      store_hidden(job, first * factor, second * factor);
    }
  }
}

struct DownJob {
  Division division;
  Rows hidden;
  Product down;
  const ExpertWeights* table;
  Routing routing;
};

// Blocks: [strips, tokens]. A block takes its strip of all the token's experts, so their sum needs no other kernel.
// In a layer that goes in waves, each pair counts as a token with one expert and no weight, and has a row of its own.
template <class Format>
__global__ __launch_bounds__(most_warps* warp_lanes, 1) void mix_down(Stamp stamp,
                                                                      const __grid_constant__ DownJob job) {
  const int pair = blockIdx.y * job.routing.chosen + warp_index() / job.division.strip_warps;
  const int first_round = warp_index() % job.division.strip_warps;
  // Past the L1 cache, which may still hold an earlier layer's routing or an earlier wave's table.
  const float weight = job.routing.weights != nullptr ? __ldcg(&job.routing.weights[pair]) : 1;
  const int expert = __ldcg(&job.routing.experts[pair]);
  const auto* weights =
      reinterpret_cast<const std::byte*>(__ldcg(reinterpret_cast<const unsigned long long*>(&job.table[expert].down)));
  if (weights == nullptr) {
    if (blockIdx.x + blockIdx.y == 0) {
      await_previous(stamp);
    }
    return;
  }
  const WarpTurns<Format, 1> turns(job.division, job.down.matrix, blockIdx.x, {weights}, first_round);
  WarpMemory& own = job.division.memory(warp_index());
  own.weight = weight;
  if (lane_index() < turns.rows()) {
    const bool adds_bias = job.down.bias != nullptr && first_round == 0;
    own.sums[1][lane_index()] =
        adds_bias ? job.down.bias[expert * job.down.matrix.rows + blockIdx.x * strip_rows + lane_index()] : 0;
  }
  await_previous(stamp);
  let_next_start();

  const int out_index = blockIdx.y * job.down.matrix.rows + blockIdx.x * strip_rows + threadIdx.x;
  const bool owns_row = threadIdx.x < turns.rows();
  const float before = owns_row && job.down.accumulate ? job.down.out[out_index] : 0;
  turns.multiply({job.hidden}, pair);
  __syncthreads();
  if (warp_index() == 0) {
    const float sum = sum_over_warps(job.division, [](const WarpMemory& memory, int i) {
      return memory.weight * (memory.sums[0][i] + memory.sums[1][i]);
    });
    if (owns_row) {
      job.down.out[out_index] = before + job.down.scale * sum;
    }
  }
}

constexpr int usual_resident_warps = 16;
// Of a multiprocessor's shared memory: for a kernel whose blocks are all resident at once, and for any other.
constexpr int one_wave_percent = 58;
constexpr int many_waves_percent = 95;

// The work of a launch.
struct Load {
  int blocks;
  int block_strips;  // that have warps of their own
  int columns;
  int turn_bytes;                             // in a warp's ring
  int resident_warps = usual_resident_warps;  // to aim for on each multiprocessor
};

// A kernel takes about half of each multiprocessor, so that the next one can be loading its weights in the other half.
Division divide(const Launcher& launcher, const Load& load) {
  const int rounds = ceil_div(load.columns, round_columns);
  const int blocks_each = ceil_div(load.blocks, launcher.multiprocessors());
  constexpr int fixed_bytes = sizeof(WarpMemory);
  const int block_warps = std::min(std::max(load.resident_warps / blocks_each, 4),
                                   launcher.shared_bytes() / (fixed_bytes + load.turn_bytes));
  const int turns = ceil_div(rounds, std::max(block_warps / load.block_strips, 1));
  const int strip_warps = ceil_div(rounds, turns);

  const int wanted_warps = blocks_each * strip_warps * load.block_strips;
  const int percent = wanted_warps <= most_warps ? one_wave_percent : many_waves_percent;
  const int warp_budget = launcher.shared_bytes() / 100 * percent / std::min(wanted_warps, most_warps);
  const int ring_turns =
      std::clamp((warp_budget - fixed_bytes) / std::max(load.turn_bytes, 1), 1, std::min(turns, most_ring_turns));
  return {strip_warps, ring_turns, fixed_bytes + ring_turns * load.turn_bytes};
}

LaunchShape shape_of(dim3 blocks, const Division& division, int block_strips = 1) {
  const int warps = division.strip_warps * block_strips;
  return {blocks, warps, warps * division.warp_bytes};
}

int ring_bytes(const Strips& matrix) {
  return is_quantised(matrix.type) ? static_cast<int>(strip_bytes({matrix.type, strip_rows, round_columns})) : 0;
}

void launch_hidden(Launcher& launcher, HiddenJob job, int rows) {
  const int blocks = ceil_div(job.up.rows, job.gated ? strip_rows : 2 * strip_rows);
  job.down_share_bytes = round_up(ceil_div(job.prefetched_down_bytes, blocks), 128);
  job.division = divide(launcher, {blocks * rows, 1, job.up.columns, 2 * ring_bytes(job.up)});
  with_format(job.up.type, [&]<class Format>(Format) {
    launcher.launch(fill_hidden<Format>, shape_of(dim3(blocks, rows), job.division), job);
  });
}

// `routing` is the operation's, or the same pairs one at a time.
void launch_experts(Launcher& launcher, const MixExperts& op, float* hidden, const Product& down,
                    const Routing& routing) {
  const int pairs = op.in.count * op.routing.chosen;
  const uint64_t down_bytes = arranged_bytes(op.down);
  const int prefetched_bytes = pairs * down_bytes <= launcher.cache_bytes() / 4 ? static_cast<int>(down_bytes) : 0;
  launch_hidden(launcher,
                {{op.in},
                 strips_of(op.up),
                 nullptr,
                 op.gate.rows > 0,
                 op.activation,
                 hidden,
                 op.table,
                 op.experts,
                 op.routing,
                 op.biases,
                 prefetched_bytes},
                pairs);

  const int strips = ceil_div(op.down.rows, strip_rows);
  const int rows = pairs / routing.chosen;
  const Division division = divide(launcher, {strips * rows, routing.chosen, op.down.columns, ring_bytes(down.matrix)});
  with_format(op.down.type, [&]<class Format>(Format) {
    launcher.launch(mix_down<Format>, shape_of(dim3(strips, rows), division, routing.chosen),
                    DownJob{division, {hidden, pairs, op.down.columns}, down, op.table, routing});
  });
}

}  // namespace

void launch_row_products(Launcher& launcher, const Products& products, const Input& row) {
  Load load{products.blocks(strip_rows), 1, row.values.width, 0,
            products.count > 1 ? most_warps : usual_resident_warps};
  for (const Product& product : products.all()) {
    load.turn_bytes = std::max(load.turn_bytes, ring_bytes(product.matrix));
  }
  const Division division = divide(launcher, load);
  launcher.launch(project_row, shape_of(dim3(load.blocks), division), RowJob{division, row, products});
}

void launch_row_hidden(Launcher& launcher, const GatedMlp& op, float* hidden) {
  const Strips up = strips_of(op.up.shape, op.up.data);
  launch_hidden(launcher, {{op.input(), op.norm}, up, op.gate.data, op.gate.shape.rows > 0, op.activation, hidden}, 1);
}

void launch_row_experts(Launcher& launcher, const MixExperts& op, float* hidden) {
  launch_experts(launcher, op, hidden, {strips_of(op.down), op.residual.data, op.biases.down, op.scale, true},
                 op.routing);
}

void launch_row_pairs(Launcher& launcher, const MixExperts& op, float* hidden, float* outputs) {
  launch_experts(launcher, op, hidden, {strips_of(op.down), outputs, op.biases.down}, {op.routing.experts, nullptr, 1});
}

}  // namespace sluice::cuda
