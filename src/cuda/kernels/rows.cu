// Kernels that work on one row of activations at a time, with a block for each row.
#include <algorithm>

#include "cuda/kernels/operands.cuh"

namespace sluice::cuda {
namespace {

constexpr int most_row_warps = 8;

// A thread takes eight columns at a time.
LaunchShape row_shape(const Rows& rows) {
  return {dim3(rows.count), std::min(ceil_div(rows.width, 8 * warp_lanes), most_row_warps)};
}

__device__ float* row_at(const Rows& rows, int row) { return rows.data + static_cast<size_t>(row) * rows.width; }

struct Embedding {
  Strips table;
  const int32_t* tokens;
  float scale;
  Rows out;
};

__global__ void embed(Stamp stamp, Embedding job) {
  let_next_start();
  await_previous(stamp);
  for (int column = 8 * threadIdx.x; column < job.out.width; column += 8 * blockDim.x) {
    store_floats(row_at(job.out, blockIdx.x) + column, weights_at(job.table, job.tokens[blockIdx.x], column),
                 job.scale);
  }
}

struct Gathering {
  GatherOutputs op;
  const int32_t* rows;
};

__global__ void gather(Stamp stamp, Gathering job) {
  let_next_start();
  const float* from = row_at(job.op.in, job.rows[blockIdx.x]);
  await_previous(stamp);
  for (int column = 8 * threadIdx.x; column < job.op.out.width; column += 8 * blockDim.x) {
    store_floats(row_at(job.op.out, blockIdx.x) + column, load_floats(from + column), 1);
  }
}

struct Staging {
  Input input;
  Activator activator;
  StagedRows staged;

  // As read_normed.
  __device__ __forceinline__ Floats read(int row, int column, float& squares) const {
    if (!activator.applies || column >= input.values.width) {
      return read_normed(input, row, column, squares);
    }
    const size_t first = static_cast<size_t>(row) * input.values.width + column;
    const bool gated = activator.gates != nullptr;
    const Floats gate = gated ? load_floats(activator.gates + first) : Floats{};
    Floats x = load_floats(input.values.data + first);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      x.at[i] = gated ? activate(activator.activation, gate.at[i], x.at[i]) : squared_relu(x.at[i]);
    }
    return x;
  }
};

// Reads the row twice, the second time from the L1 cache: first for its size, then to round it.
__global__ void stage(Stamp stamp, Staging job) {
  __shared__ float2 warp_totals[most_row_warps];  // sum of squares, largest magnitude
  if (blockIdx.x + warp_index() == 0) {
    prefetch_norm(job.input.norm);
  }
  await_previous(stamp);
  const int row = blockIdx.x;
  const int eights = staged_eights(job.input.values.width);

  float squares = 0;
  float largest = 0;
  for (int eight = threadIdx.x; eight < eights; eight += blockDim.x) {
    largest = largest_magnitude(job.read(row, 8 * eight, squares), largest);
  }
  warp_totals[warp_index()] = {warp_sum(squares), warp_max(largest)};
  __syncthreads();
  let_next_start();  // only now, or the first reads would queue behind its weights
  const float2 totals = lane_index() < warp_count() ? warp_totals[lane_index()] : float2{};
  const HalfRange range = half_range(totals.y);
  const float factor = norm_factor(job.input.norm, warp_sum(totals.x)) * range.from_half;
  if (threadIdx.x == 0) {
    job.staged.factors[row] = factor;
  }

  Eight* out = job.staged.eights + static_cast<size_t>(row) * eights;
  for (int eight = threadIdx.x; eight < eights; eight += blockDim.x) {
    out[staged_position(eight)] = rounded(job.read(row, 8 * eight, squares), range.to_half);
  }
}

struct Combination {
  Rows residual;
  Routing routing;
  const float* expert_outputs;
  float scale;
  HostShare host;
};

// Past the caches, which may hold what the host wrote there for an earlier layer.
__device__ __forceinline__ Floats load_from_host(const float* from) {
  const float4 low = __ldcv(reinterpret_cast<const float4*>(from));
  const float4 high = __ldcv(reinterpret_cast<const float4*>(from) + 1);
  return {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
}

__global__ void combine(Stamp stamp, Combination job) {
  let_next_start();
  await_previous(stamp);
  const size_t first_pair = blockIdx.x * job.routing.chosen;
  for (int column = 8 * threadIdx.x; column < job.residual.width; column += 8 * blockDim.x) {
    float* residual = row_at(job.residual, blockIdx.x) + column;
    const Floats from_host =
        job.host.sum != nullptr ? load_from_host(job.host.sum + (residual - job.residual.data)) : Floats{};
    Floats sum = load_floats(residual);
#pragma unroll 4
    for (size_t pair = first_pair; pair < first_pair + job.routing.chosen; ++pair) {
      const Floats term = load_floats(job.expert_outputs + pair * job.residual.width + column);
      const float weight = job.scale * job.routing.weights[pair];
      const bool counts = job.host.is_computed == nullptr || job.host.is_computed[job.routing.experts[pair]];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        sum.at[i] = counts ? fmaf(weight, term.at[i], sum.at[i]) : sum.at[i];
      }
    }
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      sum.at[i] += from_host.at[i];
    }
    store_floats(residual, sum, 1);
  }
}

}  // namespace

void launch_embed(Launcher& launcher, const Embed& op, const int32_t* tokens) {
  launcher.launch(embed, row_shape(op.out),
                  Embedding{strips_of(op.table.shape, op.table.data), tokens, op.scale, op.out});
}

void launch_gather(Launcher& launcher, const GatherOutputs& op, const int32_t* rows) {
  launcher.launch(gather, row_shape(op.out), Gathering{op, rows});
}

void launch_stage(Launcher& launcher, const Input& input, const StagedRows& staged, const Activator& activator) {
  launcher.launch(stage, row_shape(input.values), Staging{input, activator, staged});
}

void launch_combine(Launcher& launcher, const MixExperts& op, const float* expert_outputs, const HostShare& host) {
  launcher.launch(combine, row_shape(op.residual),
                  Combination{op.residual, op.routing, expert_outputs, op.scale, host});
}

}  // namespace sluice::cuda
