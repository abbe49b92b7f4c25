// The elementwise work between other operations. A block takes one span of a row: a run of the norm, if there is one.
#include <algorithm>

#include "cuda/kernels/kernels.h"
#include "cuda/kernels/primitives.cuh"

namespace sluice::cuda {
namespace {

// A thread loads this many columns before it stores any: `out` may be an input, so a load would wait for a store.
constexpr int batch_columns = 4;
constexpr int most_blend_warps = 32;
constexpr int unnormed_span_columns = 1024;

struct BlendJob {
  Blend op;
  int span_columns;
};

// Of the block's row.
__device__ __forceinline__ float& at(const Rows& rows, int column) {
  return rows.data[static_cast<size_t>(blockIdx.x) * rows.width + column];
}

__device__ __forceinline__ float gate_at(const Blend& op, int column) {
  if (op.gates.data == nullptr) {
    return 1;
  }
  const float gate = at(op.gates, op.gates.width == 1 ? 0 : column);
  return op.gating == Gating::plain ? gate : __fdividef(op.gating == Gating::silu ? gate : 1, 1 + __expf(-gate));
}

__device__ __forceinline__ float span_norm_factor(const Blend& op, int first, int end) {
  __shared__ float warp_squares[most_blend_warps];
  float squares = 0;
#pragma unroll 4
  for (int column = first + threadIdx.x; column < end; column += blockDim.x) {
    const float x = at(op.in, column) * (op.gates_first ? gate_at(op, column) : 1);
    squares = fmaf(x, x, squares);
  }
  warp_squares[warp_index()] = warp_sum(squares);
  __syncthreads();
  return rsqrtf(warp_sum(lane_index() < warp_count() ? warp_squares[lane_index()] : 0) / (end - first) +
                op.norm.epsilon);
}

// Blocks: [rows, spans].
__global__ __launch_bounds__(most_blend_warps* warp_lanes) void blend(Stamp stamp,
                                                                      const __grid_constant__ BlendJob job) {
  const Blend& op = job.op;
  const int first = blockIdx.y * job.span_columns;
  const int end = min(first + job.span_columns, op.out.width);
  const bool norms = op.in.data != nullptr && op.norm.weight != nullptr;
  let_next_start();
  if (const int column = first + threadIdx.x * warp_lanes; norms && blockIdx.x == 0 && column < end) {
    prefetch_line(op.norm.weight + column % op.norm.width);
  }
  await_previous(stamp);

  const float factor = norms ? span_norm_factor(op, first, end) : 1;
  for (int start = first + threadIdx.x; start < end; start += batch_columns * blockDim.x) {
    float results[batch_columns] = {};
#pragma unroll
    for (int i = 0; i < batch_columns; ++i) {
      if (const int column = start + i * blockDim.x; column < end) {
        const float weight = norms ? factor * op.norm.weight[column % op.norm.width] : 1;
        const float product = op.in.data != nullptr ? at(op.in, column) * weight * gate_at(op, column) : 0;
        results[i] = op.scale * (product + (op.addend.data != nullptr ? at(op.addend, column) : 0));
      }
    }
#pragma unroll
    for (int i = 0; i < batch_columns; ++i) {
      if (const int column = start + i * blockDim.x; column < end) {
        at(op.out, column) = op.cap != 0 ? op.cap * tanhf(results[i] / op.cap) : results[i];
      }
    }
  }
}

}  // namespace

void launch_blend(Launcher& launcher, const Blend& op) {
  const int run_columns = op.norm_group != 0 ? op.norm_group : op.norm.width;
  const int span_columns = op.norm.weight != nullptr ? run_columns : std::min(op.out.width, unnormed_span_columns);
  const int warps = std::min(ceil_div(span_columns, batch_columns * warp_lanes), most_blend_warps);
  launcher.launch(blend, {dim3(op.out.count, ceil_div(op.out.width, span_columns)), warps}, BlendJob{op, span_columns});
}

}  // namespace sluice::cuda
