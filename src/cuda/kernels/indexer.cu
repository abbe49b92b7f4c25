// The choice of the rows that each token attends to: one kernel scores the keys, and another picks the best.
#include <algorithm>

#include "cuda/kernels/latent_memory.cuh"

namespace sluice::cuda {
namespace {

struct IndexJob {
  ChooseLatents op;
  Sequences sequences;
  IndexTurn turn;
};

// The token of a block in either kernel, whose first two dimensions are the turn's tokens and the sequences.
struct Chooser {
  SequenceEntry entry;
  size_t step_row;
  int keys;  // 0 where there is nothing to choose
  float* scores;

  __device__ __forceinline__ explicit Chooser(const IndexJob& job) : entry(job.sequences.entries[blockIdx.y]) {
    const int token = job.turn.first_token + blockIdx.x;
    const int seen = job.op.keys.end_seen(entry.position + token);
    step_row = entry.first_row + token;
    keys = token < entry.tokens && job.op.chosen.narrows(seen) ? seen : 0;
    scores = job.turn.scores + static_cast<size_t>(blockIdx.y * job.turn.tokens + blockIdx.x) * job.turn.stride;
  }
};

constexpr int index_warps = 4;
constexpr int warp_keys = 16;
constexpr int key_parts = index_key_limit / group_columns;
constexpr int head_groups = index_head_limit / 8;
// Groups of heads whose products are in flight together.
constexpr int run_groups = 4;

// All of a token's heads, in a warp's registers. Those that it lacks are zero.
struct IndexQueries {
  Eight heads[head_groups][key_parts];
  float weights[head_groups][2];

  __device__ __forceinline__ IndexQueries(const ChooseLatents& op, size_t step_row) {
    const int count = op.weights.width;
#pragma unroll
    for (int group = 0; group < head_groups; ++group) {
      const int head = 8 * group + quad_index();
#pragma unroll
      for (int part = 0; part < key_parts; ++part) {
        const int column = part * group_columns + 8 * lane_in_quad();
        const float* query = op.queries.data + (step_row * count + head) * op.keys.width + column;
        heads[group][part] = rounded(head < count && column < op.keys.width ? load_floats(query) : Floats{});
      }
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const int weighed = 8 * group + 2 * lane_in_quad() + i;
        weights[group][i] = weighed < count ? op.weights.data[step_row * count + weighed] : 0;
      }
    }
  }

  // Adds this lane's heads' terms to the scores of its two keys.
  __device__ __forceinline__ void add_run(int first_group, const Eight (&keys)[2][key_parts], float (&sums)[2]) const {
    float products[run_groups][4] = {};
#pragma unroll
    for (int i = 0; i < key_parts * run_groups; ++i) {
      const int part = i / run_groups;
      multiply_add(products[i % run_groups], keys[0][part], keys[1][part], heads[first_group + i % run_groups][part]);
    }
#pragma unroll
    for (int i = 0; i < 4 * run_groups; ++i) {
      sums[i % 4 / 2] += weights[first_group + i / 4][i % 2] * fmaxf(products[i / 4][i % 4], 0);
    }
  }
};

// The warps of all a token's blocks take turns at runs of 16 keys.
__global__ __launch_bounds__(index_warps* warp_lanes) void score_keys(Stamp stamp,
                                                                      const __grid_constant__ IndexJob job) {
  let_next_start();
  const Chooser chooser(job);
  await_previous(stamp);
  int first = (blockIdx.z * index_warps + warp_index()) * warp_keys;
  if (first >= chooser.keys) {
    return;
  }
  const IndexQueries queries(job.op, chooser.step_row);
  for (; first < chooser.keys; first += gridDim.z * index_warps * warp_keys) {
    Eight keys[2][key_parts];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int row = min(first + 8 * i + quad_index(), chooser.keys - 1);
      const auto* key = reinterpret_cast<const Eight*>(latent_row(job.op.keys, job.sequences, chooser.entry, row));
#pragma unroll
      for (int part = 0; part < key_parts; ++part) {
        const int eight = 4 * part + lane_in_quad();
        keys[i][part] = 8 * eight < job.op.keys.width ? key[eight] : Eight{};
      }
    }
    float sums[2] = {};
#pragma unroll
    for (int group = 0; group < head_groups; group += run_groups) {
      if (8 * group < job.op.weights.width) {
        queries.add_run(group, keys, sums);
      }
    }
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float score = quad_sum(sums[i]);
      if (const int row = first + 8 * i + quad_index(); lane_in_quad() == 0 && row < chooser.keys) {
        chooser.scores[row] = score;
      }
    }
  }
}

constexpr int pick_warps = 32;
constexpr int digit_bits = 11;
constexpr int digits = 1 << digit_bits;
static_assert(digits == 2 * pick_warps * warp_lanes);

// The sum of `value` over the block's earlier threads.
__device__ __forceinline__ int sum_before(int value) {
  __shared__ int warp_sums[pick_warps];
  int sum = value;
#pragma unroll
  for (int distance = 1; distance < warp_lanes; distance *= 2) {
    const int earlier = __shfl_up_sync(all_lanes, sum, distance);
    sum += lane_index() >= distance ? earlier : 0;
  }
  __syncthreads();
  if (lane_index() == warp_lanes - 1) {
    warp_sums[warp_index()] = sum;
  }
  __syncthreads();
  return sum - value + __reduce_add_sync(all_lanes, lane_index() < warp_index() ? warp_sums[lane_index()] : 0);
}

// The least rank that is chosen, and how many rows of just that rank are.
struct Threshold {
  uint32_t rank;
  int ties;
};

__device__ __forceinline__ uint32_t rank_at(const Chooser& chooser, int row) {
  return rank_of_score(__float_as_uint(chooser.scores[row]));
}

// A digit at a time, from the top. Each thread looks after two of its values, in falling order.
__device__ __forceinline__ Threshold find_threshold(const Chooser& chooser, int wanted) {
  __shared__ int counts[digits];
  __shared__ Threshold found;
  Threshold threshold{0, wanted};
  const int own = digits - 1 - 2 * threadIdx.x;
  for (int shift = 2 * digit_bits; shift >= 0; shift -= digit_bits) {
    counts[own] = counts[own - 1] = 0;
    __syncthreads();
#pragma unroll 4
    for (int row = threadIdx.x; row < chooser.keys; row += blockDim.x) {
      if (const uint32_t digit = (rank_at(chooser, row) ^ threshold.rank) >> shift; digit < digits) {
        atomicAdd(&counts[digit], 1);
      }
    }
    __syncthreads();
    int left = threshold.ties - sum_before(counts[own] + counts[own - 1]);
    for (int digit = own; digit > own - 2; left -= counts[digit--]) {
      if (left > 0 && left <= counts[digit]) {
        found = {threshold.rank | static_cast<uint32_t>(digit) << shift, left};
      }
    }
    __syncthreads();
    threshold = found;
  }
  return threshold;
}

// Each warp lists the chosen of one run of rows, once it knows how many come before.
__global__ __launch_bounds__(pick_warps* warp_lanes) void pick_keys(Stamp stamp, const __grid_constant__ IndexJob job) {
  let_next_start();
  const Chooser chooser(job);
  await_previous(stamp);
  if (chooser.keys == 0) {
    return;
  }
  const Threshold threshold = find_threshold(chooser, job.op.chosen.count);
  const int run = round_up(ceil_div(chooser.keys, pick_warps), warp_lanes);
  const int end = min((warp_index() + 1) * run, chooser.keys);
  int above = 0;
  int ties = 0;
#pragma unroll 4
  for (int row = warp_index() * run + lane_index(); row < end; row += warp_lanes) {
    above += rank_at(chooser, row) > threshold.rank;
    ties += rank_at(chooser, row) == threshold.rank;
  }
  above = __shfl_sync(all_lanes, sum_before(above), 0);
  ties = __shfl_sync(all_lanes, sum_before(ties), 0);

  int32_t* chosen = job.op.chosen.rows + chooser.step_row * job.op.chosen.count;
  const uint32_t earlier_lanes = (1U << lane_index()) - 1;
  for (int first = warp_index() * run; first < end; first += warp_lanes) {
    const int row = first + lane_index();
    const uint32_t rank = rank_at(chooser, min(row, end - 1));
    const bool is_above = row < end && rank > threshold.rank;
    const bool is_tie = row < end && rank == threshold.rank;
    const uint32_t above_lanes = __ballot_sync(all_lanes, is_above);
    const uint32_t tie_lanes = __ballot_sync(all_lanes, is_tie);
    const int ties_before = ties + __popc(tie_lanes & earlier_lanes);
    if (is_above || (is_tie && ties_before < threshold.ties)) {
      chosen[above + __popc(above_lanes & earlier_lanes) + min(ties_before, threshold.ties)] = row;
    }
    above += __popc(above_lanes);
    ties += __popc(tie_lanes);
  }
}

}  // namespace

void launch_choose_latents(Launcher& launcher, const ChooseLatents& op, const Sequences& sequences,
                           const IndexTurn& turn) {
  const IndexJob job{op, sequences, turn};
  const int parts = std::max(1, 2 * launcher.multiprocessors() / (turn.tokens * sequences.count));
  launcher.launch(score_keys, {dim3(turn.tokens, sequences.count, parts), index_warps, 0, KernelKind::lengthy}, job);
  launcher.launch(pick_keys, {dim3(turn.tokens, sequences.count), pick_warps}, job);
}

}  // namespace sluice::cuda
