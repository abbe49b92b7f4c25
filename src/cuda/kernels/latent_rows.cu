// What comes before latent attention: the inputs of products by head, rotations, and the rows that it stores.
#include "cuda/kernels/latent_memory.cuh"
#include "cuda/kernels/operands.cuh"

namespace sluice::cuda {
namespace {

constexpr int head_warps = 8;

struct HeadStaging {
  ProjectHeads op;
  HeadGroups out;
  uint64_t head_bytes;
};

// A warp for each head of each token.
__global__ void stage_heads(Stamp stamp, HeadStaging job) {
  let_next_start();
  await_previous(stamp);
  const ProjectHeads& op = job.op;
  const int pair = blockIdx.x * head_warps + warp_index();
  const int token = pair / op.heads;
  const int head = pair % op.heads;
  if (token >= op.in.count) {
    return;
  }
  const int columns = op.matrix.shape.columns;
  const float* in = op.in.data + static_cast<size_t>(pair) * (op.in.width / op.heads);
  const auto read = [&](int eight) { return 8 * eight < columns ? load_floats(in + 8 * eight) : Floats{}; };
  const int eights = staged_eights(columns);
  float largest = 0;
#pragma unroll 4
  for (int eight = lane_index(); eight < eights; eight += warp_lanes) {
    largest = largest_magnitude(read(eight), largest);
  }
  const HalfRange range = half_range(largest);
  Eight* staged = job.out.staged.eights + static_cast<size_t>(pair) * eights;
#pragma unroll 4
  for (int eight = lane_index(); eight < eights; eight += warp_lanes) {
    staged[staged_position(eight)] = rounded(read(eight), range.to_half);
  }
  if (lane_index() != 0) {
    return;
  }
  job.out.staged.factors[pair] = range.from_half;
  const int entry = head * op.in.count + token;
  job.out.groups.pairs[entry] = pair;
  if (token % tile_tokens == 0) {
    const int tile = head * ceil_div(op.in.count, tile_tokens) + token / tile_tokens;
    job.out.groups.tiles[tile] = {head, entry, min(tile_tokens, op.in.count - token)};
  }
  if (token == 0) {
    job.out.table[head].gate = op.matrix.data + head * job.head_bytes;
  }
}

// Turns one pair of the values that start at `values`.
__device__ __forceinline__ void rotate_pair(const Rotary& rotary, int position, int pair, float* values) {
  const bool halves = rotary.pairs == RotaryPairs::halves;
  float& first = values[halves ? pair : 2 * pair];
  float& second = values[halves ? pair + rotary.width / 2 : 2 * pair + 1];
  const float x = first * rotary.magnitude;
  const float y = second * rotary.magnitude;
  float sine;
  float cosine;
  sincosf(static_cast<float>(position) * rotary.frequencies[pair], &sine, &cosine);
  first = x * cosine - y * sine;
  second = y * cosine + x * sine;
}

struct HeadRotation {
  RotateHeads op;
  Sequences sequences;
};

// Blocks: tokens, sequences, runs of heads. A warp has one head.
__global__ void rotate_heads(Stamp stamp, HeadRotation job) {
  let_next_start();
  const RotateHeads& op = job.op;
  const SequenceEntry entry = job.sequences.entries[blockIdx.y];
  await_previous(stamp);
  const int token = blockIdx.x;
  const int column = (blockIdx.z * head_warps + warp_index()) * op.head_size;
  if (token >= entry.tokens || column >= op.rows.width) {
    return;
  }
  float* head = op.rows.data + static_cast<size_t>(entry.first_row + token) * op.rows.width + column;
  if (op.norm_epsilon > 0) {
    float squares = 0;
    for (int i = 8 * lane_index(); i < op.head_size; i += 8 * warp_lanes) {
      const Floats x = load_floats(head + i);
      squares = dot(x, x, squares);
    }
    const float factor = rsqrtf(warp_sum(squares) / op.head_size + op.norm_epsilon);
    for (int i = 8 * lane_index(); i < op.head_size; i += 8 * warp_lanes) {
      store_floats(head + i, load_floats(head + i), factor);
    }
    __syncwarp();
  }
  const int position = op.backwards ? -(entry.position + token) : entry.position + token;
  for (int pair = lane_index(); pair < op.rotary.width / 2; pair += warp_lanes) {
    rotate_pair(op.rotary, position, pair, head + op.rotary_start);
  }
}

struct Storing {
  StoreLatents op;
  Sequences sequences;
};

__device__ __forceinline__ float sum_over_row(float value) {
  __shared__ float warp_sums[latent_row_limit / warp_lanes];
  __syncthreads();
  value = warp_sum(value);
  if (lane_index() == 0) {
    warp_sums[warp_index()] = value;
  }
  __syncthreads();
  return warp_sum(lane_index() < warp_count() ? warp_sums[lane_index()] : 0);
}

// One value of a row, from its tokens so far. An open row's softmax goes to the state.
__device__ __forceinline__ float pooled_value(const StoreLatents& op, const SequenceEntry& entry, int row, int column) {
  const Pooling& pooling = op.pooling;
  const int width = op.memory.width;
  float* state = reinterpret_cast<float*>(pooling.state.base + entry.state * pooling.state.stride_bytes) +
                 row % pooling.open_rows() * 3 * width + column;
  const bool resumes = op.first_token_of(row) < entry.position;
  float peak = resumes ? state[0] : -1e30F;
  float total = resumes ? state[width] : 0;
  float sum = resumes ? state[2 * width] : 0;
  const int end = min(op.end_token_of(row), entry.position + entry.tokens);
#pragma unroll 4
  for (int token = max(op.first_token_of(row), entry.position); token < end; ++token) {
    const int own_column = op.first_column(row, token) + column;
    const size_t at = static_cast<size_t>(entry.first_row + token - entry.position) * op.values.width + own_column;
    const float gate =
        pooling.gates[at] + pooling.position_bias[token % op.memory.ratio * op.values.width + own_column];
    const float fade = __expf(fminf(peak - gate, 0));
    const float weight = __expf(fminf(gate - peak, 0));
    peak = fmaxf(peak, gate);
    total = total * fade + weight;
    sum = sum * fade + weight * op.values.data[at];
  }
  if (end < op.end_token_of(row)) {
    state[0] = peak;
    state[width] = total;
    state[2 * width] = sum;
  }
  return sum / total;
}

// Called by a whole block.
__device__ __forceinline__ float normed_value(const StoreLatents& op, int column, float value) {
  const bool counts = column < op.norm.width;
  const float mean = op.norm_bias != nullptr ? sum_over_row(counts ? value : 0) / op.norm.width : 0;
  const float centred = counts ? value - mean : 0;
  const float factor = norm_factor(op.norm, sum_over_row(centred * centred));
  if (!counts) {
    return value;
  }
  return centred * factor * op.norm.weight[column] + (op.norm_bias != nullptr ? op.norm_bias[column] : 0);
}

// Called by a whole warp, which is one group. Beyond the row's width, `value` is 0.
__device__ __forceinline__ void write_value(const LatentMemory& memory, std::byte* row, int column, float value) {
  static_assert(latent_group == warp_lanes);
  const half scale = __float2half(warp_max(fabsf(value)) / 127);
  if (column >= memory.width) {
    return;
  }
  if (memory.pages.type == PageType::f16) {
    reinterpret_cast<half*>(row)[column] = __float2half(value);
    return;
  }
  const float code = __half2float(scale) != 0 ? value / __half2float(scale) : 0;
  reinterpret_cast<int8_t*>(row)[column] = static_cast<int8_t>(rintf(fminf(fmaxf(code, -127), 127)));
  if (lane_index() == 0) {
    reinterpret_cast<half*>(row + memory.width)[warp_index()] = scale;
  }
}

// Blocks: tasks, sequences. A thread has one value of each of the task's rows.
__global__ __launch_bounds__(latent_row_limit) void store_latents(Stamp stamp, const __grid_constant__ Storing job) {
  __shared__ float values[latent_row_limit];
  let_next_start();
  const StoreLatents& op = job.op;
  const SequenceEntry entry = job.sequences.entries[blockIdx.y];
  await_previous(stamp);
  const int column = threadIdx.x;
  const bool exists = column < op.memory.width;
  op.for_rows_of_task(blockIdx.x, entry.position, entry.tokens, [&](int row) {
    float value = 0;
    if (exists && op.pooling.gates != nullptr) {
      value = pooled_value(op, entry, row, column);
    } else if (exists) {
      value = op.values.data[static_cast<size_t>(entry.first_row + row - entry.position) * op.values.width + column];
    }
    if (op.end_token_of(row) > entry.position + entry.tokens) {
      return;
    }
    values[column] = normed_value(op, column, value);
    __syncthreads();
    if (column < op.rotary.width / 2) {
      rotate_pair(op.rotary, row * op.memory.ratio, column, values + op.rotary_start);
    }
    __syncthreads();
    write_value(op.memory, latent_row(op.memory, job.sequences, entry, row), column, values[column]);
  });
}

}  // namespace

void launch_stage_heads(Launcher& launcher, const ProjectHeads& op, const HeadGroups& out) {
  const MatrixShape& shape = op.matrix.shape;
  launcher.launch(stage_heads, {dim3(ceil_div(op.in.count * op.heads, head_warps)), head_warps},
                  HeadStaging{op, out, arranged_bytes({shape.type, shape.rows / op.heads, shape.columns})});
}

void launch_rotate_heads(Launcher& launcher, const RotateHeads& op, const Sequences& sequences) {
  const dim3 blocks(sequences.most_tokens, sequences.count, ceil_div(op.rows.width / op.head_size, head_warps));
  launcher.launch(rotate_heads, {blocks, head_warps}, HeadRotation{op, sequences});
}

void launch_store_latents(Launcher& launcher, const StoreLatents& op, const Sequences& sequences) {
  const dim3 blocks(ceil_div(sequences.most_tokens, op.memory.ratio), sequences.count);
  launcher.launch(store_latents, {blocks, ceil_div(op.memory.width, warp_lanes)}, Storing{op, sequences});
}

}  // namespace sluice::cuda
