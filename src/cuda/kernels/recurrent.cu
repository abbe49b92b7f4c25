// The convolution and the scans. Each keeps its state in registers while it walks through a sequence's tokens, and
// one kernel serves a single token and a chunk alike.
#include <algorithm>

#include "cuda/kernels/primitives.cuh"
#include "cuda/recurrent.h"

namespace sluice::cuda {
namespace {

constexpr int block_warps = 4;
constexpr int block_threads = block_warps * warp_lanes;

__device__ __forceinline__ float sigmoid_of(float x) { return __fdividef(1, 1 + __expf(-x)); }

__device__ __forceinline__ float* slot_of(const StateSlots& slots, const SequenceEntry& sequence) {
  return reinterpret_cast<float*>(slots.base + sequence.state * slots.stride_bytes);
}

KernelKind kind_for(const Sequences& sequences) {
  return sequences.most_tokens == 1 ? KernelKind::brief : KernelKind::lengthy;
}

// The convolution: a thread takes one channel through a few tokens.

constexpr int history_rows = tap_limit - 1;
constexpr int convolved_tokens = 8;

struct Convolution {
  Convolve op;
  const SequenceEntry* sequences;

  __device__ __forceinline__ float input(int row, int channel) const {
    const float x = op.in.row(row)[channel];
    return op.in_gate.data == nullptr ? x : x * op.in_gate.row(row)[channel];
  }
};

// Only the threads that have a sequence's first tokens read its history, so they are the ones to replace it.
__global__ void __launch_bounds__(block_threads) convolve_channels(Stamp stamp, Convolution job) {
  let_next_start();
  const Convolve& op = job.op;
  const SequenceEntry sequence = job.sequences[blockIdx.z];
  const int first = blockIdx.x * convolved_tokens;
  const int channel = blockIdx.y * block_threads + threadIdx.x;
  if (channel >= op.out.width || first >= sequence.tokens) {
    return;
  }
  float weights[tap_limit];
#pragma unroll
  for (int j = 0; j < tap_limit; ++j) {
    weights[j] = j < tap_limit - op.taps ? 0 : op.weights[(channel + 1) * op.taps - tap_limit + j];
  }
  const float bias = op.bias == nullptr ? 0 : op.bias[channel];
  float* history = slot_of(op.history, sequence) + channel;  // [history_rows, channels]
  if (first == 0) {
#pragma unroll
    for (int j = 0; j < history_rows; ++j) {
      prefetch_line(history + j * op.out.width);
    }
  }
  await_previous(stamp);

  const auto input_at = [&](int token) -> float {
    if (token >= 0) {
      return job.input(sequence.first_row + token, channel);
    }
    return sequence.position == 0 ? 0 : history[(history_rows + token) * op.out.width];
  };
  float x[history_rows + convolved_tokens];
  float kept[history_rows];
#pragma unroll
  for (int i = 0; i < history_rows + convolved_tokens; ++i) {
    x[i] = first + i - history_rows < sequence.tokens ? input_at(first + i - history_rows) : 0;
  }
#pragma unroll
  for (int j = 0; j < history_rows; ++j) {
    kept[j] = first == 0 ? input_at(sequence.tokens - history_rows + j) : 0;
  }
#pragma unroll
  for (int i = 0; i < convolved_tokens; ++i) {
    if (first + i < sequence.tokens) {
      const int64_t row = sequence.first_row + first + i;
      float sum = bias;
#pragma unroll
      for (int j = 0; j < tap_limit; ++j) {
        sum = fmaf(weights[j], x[i + j], sum);
      }
      sum *= op.applies_silu ? sigmoid_of(sum) : 1;
      op.out.data[row * op.out.width + channel] =
          op.out_gate.data == nullptr ? sum : sum * op.out_gate.row(row)[channel];
    }
  }
  if (first == 0) {
#pragma unroll
    for (int j = 0; j < history_rows; ++j) {
      history[j * op.out.width] = kept[j];
    }
  }
}

// The scans. No column of a head's state meets another, so a block takes 32 columns, and a team of eight lanes two of
// them. The state is [heads, value_size, key_size].

constexpr int team_lanes = 8;
constexpr int block_teams = block_threads / team_lanes;
constexpr int team_columns = 2;
constexpr int block_columns = block_teams * team_columns;
constexpr int lane_fours = scan_key_size_limit / 4 / team_lanes;
// To load them, each team takes one token.
constexpr int staged_tokens = block_teams;

__device__ __forceinline__ int team_index() { return threadIdx.x / team_lanes; }
__device__ __forceinline__ int lane_in_team() { return threadIdx.x % team_lanes; }

__device__ __forceinline__ float team_sum(float value) {
  value = quad_sum(value);
  return value + __shfl_xor_sync(all_lanes, value, 4);
}

// A lane's share of a query, a key or a column of the state. Beyond the key size it is zero.
struct Share {
  float4 fours[lane_fours];

  static __device__ __forceinline__ int offset(int four) { return 4 * (four * team_lanes + lane_in_team()); }

  __device__ __forceinline__ void load(const float* from, int size = scan_key_size_limit) {
#pragma unroll
    for (int i = 0; i < lane_fours; ++i) {
      fours[i] = offset(i) < size ? *reinterpret_cast<const float4*>(from + offset(i)) : float4{};
    }
  }

  __device__ __forceinline__ void store(float* to, int size = scan_key_size_limit) const {
#pragma unroll
    for (int i = 0; i < lane_fours; ++i) {
      if (offset(i) < size) {
        *reinterpret_cast<float4*>(to + offset(i)) = fours[i];
      }
    }
  }

  // Over the whole team. These spell out their roundings, so that no copy of an unrolled loop has others.
  __device__ __forceinline__ float dot(const Share& other) const {
    float even = 0;
    float odd = 0;
#pragma unroll
    for (int i = 0; i < lane_fours; ++i) {
      even = fmaf(fours[i].z, other.fours[i].z, fmaf(fours[i].x, other.fours[i].x, even));
      odd = fmaf(fours[i].w, other.fours[i].w, fmaf(fours[i].y, other.fours[i].y, odd));
    }
    return team_sum(even + odd);
  }

  __device__ __forceinline__ void scale(float factor) {
#pragma unroll
    for (float4& x : fours) {
      x = {__fmul_rn(x.x, factor), __fmul_rn(x.y, factor), __fmul_rn(x.z, factor), __fmul_rn(x.w, factor)};
    }
  }

  __device__ __forceinline__ void add(const Share& other, float factor) {
#pragma unroll
    for (int i = 0; i < lane_fours; ++i) {
      const float4 x = other.fours[i];
      float4& sum = fours[i];
      sum = {fmaf(x.x, factor, sum.x), fmaf(x.y, factor, sum.y), fmaf(x.z, factor, sum.z), fmaf(x.w, factor, sum.w)};
    }
  }
};

struct alignas(16) StagedToken {
  float query[scan_key_size_limit];
  float key[scan_key_size_limit];
  float values[block_columns];
  float decay;
  float strength;  // of its write: the delta rule's sigmoid, or Mamba's step
};

// A token on its way from global to shared memory. It waits in registers while the tokens before it are computed.
template <ScanRule rule>
struct ArrivingToken {
  Share query;
  Share key;
  float4 values;
  float step;
  float strength;

  __device__ __forceinline__ void load(const Scan& op, int row, int head, int first_column) {
    const int first = op.shape.group_of(head) * op.shape.key_size;
    query.load(op.queries.row(row) + first, op.shape.key_size);
    key.load(op.keys.row(row) + first, op.shape.key_size);
    const int column = min(first_column + 4 * lane_in_team(), op.shape.value_size - 4);
    values = *reinterpret_cast<const float4*>(op.values.row(row) + head * op.shape.value_size + column);
    step = op.steps.row(row)[head];
    strength = rule == ScanRule::gated_delta ? op.strengths.row(row)[head] : 0;
  }

  __device__ __forceinline__ void stage(float step_bias, float rate, int key_size, StagedToken& to) {
    if constexpr (rule == ScanRule::gated_delta) {
      query.scale(rsqrtf((query.dot(query) + unit_length_epsilon) * key_size));
      key.scale(rsqrtf(key.dot(key) + unit_length_epsilon));
    }
    query.store(to.query);
    key.store(to.key);
    reinterpret_cast<float4*>(to.values)[lane_in_team()] = values;
    step += step_bias;
    step = step > 20 ? step : log1pf(expf(step));
    if (lane_in_team() == 0) {
      to.decay = expf(rate * step);
      to.strength = rule == ScanRule::gated_delta ? sigmoid_of(strength) : step;
    }
  }
};

// Takes a team's columns through one token, and returns their y.
template <ScanRule rule>
__device__ __forceinline__ float2 advance(Share (&state)[team_columns], const StagedToken& token, float skip) {
  Share key;
  Share query;
  key.load(token.key);
  query.load(token.query);
  float y[team_columns];
#pragma unroll
  for (int i = 0; i < team_columns; ++i) {
    const float value = token.values[team_index() * team_columns + i];
    const float novel = rule == ScanRule::gated_delta ? fmaf(-token.decay, state[i].dot(key), value) : value;
    state[i].scale(token.decay);
    state[i].add(key, token.strength * novel);
    y[i] = fmaf(skip, value, state[i].dot(query));
  }
  return {y[0], y[1]};
}

struct Scanning {
  Scan op;
  const SequenceEntry* sequences;
};

template <ScanRule rule>
__global__ void __launch_bounds__(block_threads) scan_columns(Stamp stamp, Scanning job) {
  __shared__ StagedToken staged[staged_tokens];
  let_next_start();
  const Scan& op = job.op;
  const SequenceEntry sequence = job.sequences[blockIdx.z];
  const int head = blockIdx.y;
  const int first_column = blockIdx.x * block_columns;
  const int key_size = op.shape.key_size;
  // Teams beyond the head's last column go through the motions, for the sake of the shuffles and barriers.
  const bool has_columns = first_column + team_index() * team_columns < op.shape.value_size;
  const int column = head * op.shape.value_size + (has_columns ? first_column + team_index() * team_columns : 0);
  float* stored = slot_of(op.state, sequence) + column * key_size;
  const float step_bias = op.step_bias[head];
  const float rate = op.rates[head];
  const float skip = rule == ScanRule::mamba2 ? op.skips[head] : 0;
  prefetch_line(stored + min(32 * lane_in_team(), team_columns * key_size - 1));
  await_previous(stamp);

  Share state[team_columns];
#pragma unroll
  for (int i = 0; i < team_columns; ++i) {
    state[i].load(stored + i * key_size, has_columns && sequence.position > 0 ? key_size : 0);
  }
  ArrivingToken<rule> arriving;
  const auto load_from = [&](int first) {
    arriving.load(op, sequence.first_row + min(first + team_index(), sequence.tokens - 1), head, first_column);
  };
  load_from(0);
  float* out = op.out.data + int64_t{sequence.first_row} * op.out.width + column;
  for (int first = 0; first < sequence.tokens; first += staged_tokens) {
    arriving.stage(step_bias, rate, key_size, staged[team_index()]);
    __syncthreads();
    if (first + staged_tokens < sequence.tokens) {
      load_from(first + staged_tokens);
    }
    const int tokens = min(staged_tokens, sequence.tokens - first);
#pragma unroll 4
    for (int token = 0; token < tokens; ++token, out += op.out.width) {
      const float2 y = advance<rule>(state, staged[token], skip);
      if (has_columns && lane_in_team() == 0) {
        *reinterpret_cast<float2*>(out) = y;
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < team_columns; ++i) {
    state[i].store(stored + i * key_size, has_columns ? key_size : 0);
  }
}

// A block gates and norms one run of one row. Each thread reads back only what it wrote itself.
__global__ void gate_and_norm(Stamp stamp, Scan op) {
  __shared__ float warp_squares[warp_lanes];
  let_next_start();
  const int first = blockIdx.y * op.norm.width;
  const float* weights = op.norm_weight_at(first);
  const float* gates = op.gates.row(blockIdx.x) + first;
  float* run = op.out.data + int64_t{blockIdx.x} * op.out.width + first;
  prefetch_line(weights + min(static_cast<int>(threadIdx.x), op.norm.width - 1));
  await_previous(stamp);

  float squares = 0;
  for (int i = threadIdx.x; i < op.norm.width; i += blockDim.x) {
    const float gated = run[i] * gates[i] * sigmoid_of(gates[i]);
    const float measured = op.rule == ScanRule::mamba2 ? gated : run[i];
    squares = fmaf(measured, measured, squares);
    run[i] = gated * weights[i];
  }
  squares = warp_sum(squares);
  if (lane_index() == 0) {
    warp_squares[warp_index()] = squares;
  }
  __syncthreads();
  squares = warp_sum(lane_index() < warp_count() ? warp_squares[lane_index()] : 0);
  const float factor = rsqrtf(squares / op.norm.width + op.norm.epsilon);
  for (int i = threadIdx.x; i < op.norm.width; i += blockDim.x) {
    run[i] *= factor;
  }
}

}  // namespace

void convolve(Launcher& launcher, const StepTable& step, const Convolve& op) {
  for (const Sequences& sequences : {step.singles(), step.chunks()}) {
    if (sequences.count > 0) {
      const dim3 blocks(ceil_div(sequences.most_tokens, convolved_tokens), ceil_div(op.out.width, block_threads),
                        sequences.count);
      launcher.launch(convolve_channels, {blocks, block_warps, 0, kind_for(sequences)}, {op, sequences.entries});
    }
  }
}

void scan(Launcher& launcher, const StepTable& step, const Scan& op) {
  const auto kernel =
      op.rule == ScanRule::mamba2 ? scan_columns<ScanRule::mamba2> : scan_columns<ScanRule::gated_delta>;
  for (const Sequences& sequences : {step.singles(), step.chunks()}) {
    if (sequences.count > 0) {
      const dim3 blocks(ceil_div(op.shape.value_size, block_columns), op.shape.heads, sequences.count);
      launcher.launch(kernel, {blocks, block_warps, 0, kind_for(sequences)}, {op, sequences.entries});
    }
  }
  const int warps = std::min(ceil_div(op.norm.width, warp_lanes), warp_lanes);
  launcher.launch(gate_and_norm, {dim3(op.out.count, op.out.width / op.norm.width), warps}, op);
}

}  // namespace sluice::cuda
