// Gated networks and experts, a token at a time, in two kernels: one makes the hidden values, and one projects them
// down. The first can also make the router's choice, and the second adds up a token's experts, which spares two more.
#include "cuda/kernels/choice.cuh"
#include "cuda/kernels/row_turns.cuh"

namespace sluice::cuda {
namespace {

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
  Choice choice;  // with scores, the routing is not written yet
  // Filled in by launch_hidden:
  int down_share_bytes;  // for each block to prefetch
  Division division;
};

// Without a gate, a block takes two strips of the up matrix: its own, and this one in the second half.
__device__ __forceinline__ int second_strip(const HiddenJob& job) {
  return job.gated ? blockIdx.x : min(blockIdx.x + gridDim.x, job.up.rows / strip_rows - 1);
}

// By the first 16 threads, each with its row's products in the block's two strips.
__device__ __forceinline__ void store_hidden(const HiddenJob& job, int expert, float first, float second) {
  const int first_row = blockIdx.x * strip_rows + threadIdx.x;
  const int second_row = second_strip(job) * strip_rows + threadIdx.x;
  if (job.biases.up != nullptr) {
    const int offset = expert * job.up.rows;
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

// Entries of the table that a block reads ahead of a choice, to spare a trip to the L2 cache after it.
constexpr int near_experts = 128;

// The first warp makes the choice, in less time than a kernel of its own would take.
__device__ __forceinline__ int choose_in_block(const HiddenJob& job, int token) {
  __shared__ int expert;
  if (warp_index() == 0) {
    const int slot = blockIdx.y - token * job.routing.chosen;
    const int own = with_ballot(job.choice, token, [&](auto ballot) { return ballot.pick(slot + 1); });
    if (lane_index() == slot) {
      expert = own;
    }
  }
  __syncthreads();
  return expert;
}

// By a token's first block. The routing is there for all to see by the time that this block lets the next kernel start.
__device__ __forceinline__ void publish_choice(const HiddenJob& job, int token) {
  if (warp_index() == 0) {
    with_ballot(job.choice, token,
                [&](auto ballot) { ballot.write(job.choice, token, ballot.pick(job.routing.chosen)); });
    __threadfence();
  }
  __syncthreads();
}

// Blocks: [strips, pairs or 1]. A block takes the same strip of gate and up, and applies the activation.
template <class Format>
__global__ __launch_bounds__(most_warps* warp_lanes, 1) void fill_hidden(Stamp stamp,
                                                                         const __grid_constant__ HiddenJob job) {
  ExpertWeights weights{job.gate, job.up.data};
  const bool routed = job.table != nullptr;
  const int row = routed ? blockIdx.y / job.routing.chosen : 0;
  const size_t second_offset = static_cast<size_t>(second_strip(job) - blockIdx.x) * job.up.strip_bytes;
  const bool chooses = job.choice.scores != nullptr;
  __shared__ ExpertWeights near_table[near_experts];
  for (int entry = threadIdx.x; entry < job.experts; entry += blockDim.x) {
    if (chooses && entry < near_experts) {
      near_table[entry] = job.table[entry];
    } else if (blockIdx.x + blockIdx.y == 0) {
      prefetch_line(&job.table[entry]);
    }
  }
  int expert = 0;
  EarlyInput early;
  if (routed) {
    await_previous(stamp);
    early = EarlyInput(job.input, row, warp_index(), job.division);
    expert = chooses ? choose_in_block(job, row) : job.routing.experts[blockIdx.y];
    weights = chooses && expert < near_experts ? near_table[expert] : job.table[expert];
    if (weights.up == nullptr) {
      return;
    }
  }
  const Floats norm_weights = read_norm_weights(job.input, own_column(warp_index()));
  WarpTurns<Format, 2> turns(job.division, job.up, blockIdx.x,
                             {job.gated ? weights.gate : weights.up, weights.up + second_offset});
  if (!routed) {
    await_previous(stamp);
    early = EarlyInput(job.input, row, warp_index(), job.division);
  } else if (chooses && blockIdx.x == 0 && blockIdx.y == row * job.routing.chosen) {
    publish_choice(job, row);
  }
  // Only after the wait, which is what lets mix_down read the routing before its own.
  let_next_start();
  turns.multiply(job.input, row, early, norm_weights);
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
      store_hidden(job, expert, first * factor, second * factor);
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

struct Chosen {
  const std::byte* weights;
  int expert;
  float weight;
};

// Read past the L1 cache, which may still hold an earlier layer's routing or an earlier wave's table. One warp does it
// for its block: thousands of reads of one address would queue.
__device__ __forceinline__ Chosen look_up(const DownJob& job, int slot) {
  __shared__ Chosen all[most_row_experts];
  if (threadIdx.x < job.routing.chosen) {
    const int pair = blockIdx.y * job.routing.chosen + threadIdx.x;
    const float weight = job.routing.weights != nullptr ? __ldcg(&job.routing.weights[pair]) : 1;
    const int expert = __ldcg(&job.routing.experts[pair]);
    all[threadIdx.x] = {fresh_pointer(job.table[expert].down), expert, weight};
  }
  __syncthreads();
  return all[slot];
}

// Blocks: [strips, tokens]. A block takes its strip of all the token's experts, so their sum needs no other kernel.
// In a layer that goes in waves, each pair counts as a token with one expert and no weight, and has a row of its own.
template <class Format>
__global__ __launch_bounds__(most_warps* warp_lanes, 1) void mix_down(Stamp stamp,
                                                                      const __grid_constant__ DownJob job) {
  const int slot = warp_index() / job.division.strip_warps;
  const int pair = blockIdx.y * job.routing.chosen + slot;
  const int first_round = warp_index() % job.division.strip_warps;
  const auto [weights, expert, weight] = look_up(job, slot);
  if (weights == nullptr) {
    if (blockIdx.x + blockIdx.y == 0) {
      await_previous(stamp);
    }
    return;
  }
  WarpTurns<Format, 1> turns(job.division, job.down.matrix, blockIdx.x, {weights}, first_round);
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
  const EarlyInput early({job.hidden}, pair, first_round, job.division);
  const float before = owns_row && job.down.accumulate ? job.down.out[out_index] : 0;
  turns.multiply({job.hidden}, pair, early, read_norm_weights({job.hidden}, 0));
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

void launch_hidden(Launcher& launcher, HiddenJob job, int rows) {
  const int blocks = ceil_div(job.up.rows, job.gated ? strip_rows : 2 * strip_rows);
  job.down_share_bytes = round_up(ceil_div(job.prefetched_down_bytes, blocks), 128);
  job.division = divide(launcher, {blocks * rows, 1, job.up.columns, 2 * ring_round_bytes(job.up)});
  with_format(job.up.type, [&]<class Format>(Format) {
    launcher.launch(fill_hidden<Format>, shape_of(dim3(blocks, rows), job.division), job);
  });
}

// `routing` is the operation's, or the same pairs one at a time.
void launch_experts(Launcher& launcher, const MixExperts& op, float* hidden, const Product& down,
                    const Routing& routing, const Choice& choice = {}) {
  const int pairs = op.in.count * op.routing.chosen;
  const uint64_t down_bytes = arranged_bytes(op.down);
  // Where kernels overlap, mix_down asks soon enough, and a prefetch would only hold up the end of fill_hidden.
  const bool prefetches = !launcher.overlaps_kernels() && pairs * down_bytes <= launcher.cache_bytes() / 4;
  const int prefetched_bytes = prefetches ? static_cast<int>(down_bytes) : 0;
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
                 prefetched_bytes,
                 choice},
                pairs);

  const int strips = ceil_div(op.down.rows, strip_rows);
  const int rows = pairs / routing.chosen;
  const Division division =
      divide(launcher, {strips * rows, routing.chosen, op.down.columns, ring_round_bytes(down.matrix), most_warps});
  with_format(op.down.type, [&]<class Format>(Format) {
    launcher.launch(mix_down<Format>, shape_of(dim3(strips, rows), division, routing.chosen),
                    DownJob{division, {hidden, pairs, op.down.columns}, down, op.table, routing});
  });
}

}  // namespace

void launch_row_hidden(Launcher& launcher, const GatedMlp& op, float* hidden) {
  const Strips up = strips_of(op.up.shape, op.up.data);
  launch_hidden(launcher, {{op.input(), op.norm}, up, op.gate.data, op.gate.shape.rows > 0, op.activation, hidden}, 1);
}

void launch_row_experts(Launcher& launcher, const MixExperts& op, float* hidden, const Choice& choice) {
  launch_experts(launcher, op, hidden, {strips_of(op.down), op.residual.data, op.biases.down, op.scale, true},
                 op.routing, choice);
}

void launch_row_pairs(Launcher& launcher, const MixExperts& op, float* hidden, float* outputs) {
  launch_experts(launcher, op, hidden, {strips_of(op.down), outputs, op.biases.down}, {op.routing.experts, nullptr, 1});
}

}  // namespace sluice::cuda
