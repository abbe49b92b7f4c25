// Routing, in float arithmetic throughout: the router's logits, and the pairs of each expert.
#include "cuda/kernels/operands.cuh"

namespace sluice::cuda {
namespace {

constexpr int router_warps = 8;

struct ScoreJob {
  Input input;
  Strips router;
  float* normed;  // as the input, or none
  float* logits;  // [tokens, experts]
};

// Blocks: [tokens, 1 + experts, or just 1]. A token's first block writes its normed row, and each other one a logit.
__global__ __launch_bounds__(router_warps* warp_lanes) void norm_and_score(Stamp stamp, ScoreJob job) {
  __shared__ float2 warp_totals[router_warps];  // sum of squares, product
  const int token = blockIdx.x;
  const int expert = static_cast<int>(blockIdx.y) - 1;
  const int width = job.input.values.width;
  const int first = 8 * threadIdx.x;
  const int stride = 8 * blockDim.x;
  const auto weights_or_zeros = [&](int column) {
    return expert >= 0 && column < width ? weights_at(job.router, expert, column) : Floats{};
  };
  Floats weights = weights_or_zeros(first);
  if (blockIdx.x + blockIdx.y + warp_index() == 0) {
    prefetch_norm(job.input.norm);
  }
  await_previous(stamp);
  let_next_start();

  float squares = 0;
  float product = 0;
#pragma unroll 1
  for (int column = first; column < width; column += stride) {
    const Floats next = weights_or_zeros(column + stride);
    product = dot(read_normed(job.input, token, column, squares), weights, product);
    weights = next;
  }
  warp_totals[warp_index()] = {warp_sum(squares), warp_sum(product)};
  __syncthreads();
  float2 totals{};
#pragma unroll
  for (const float2& part : warp_totals) {
    totals = {totals.x + part.x, totals.y + part.y};
  }

  const float factor = norm_factor(job.input.norm, totals.x);
  if (expert < 0 && job.normed != nullptr) {
    float* normed = job.normed + static_cast<size_t>(token) * width;
    for (int column = first; column < width; column += stride) {
      store_floats(normed + column, read_normed(job.input, token, column, squares), factor);
    }
  } else if (expert >= 0 && threadIdx.x == 0) {
    job.logits[token * job.router.rows + expert] = totals.y * factor;
  }
}

constexpr int warp_tokens = 8;
constexpr int warp_experts = warp_lanes / warp_tokens;

// For many tokens, from the normed rows. A warp scores eight tokens against four experts, and the warps of a block
// share their tokens through the L1 cache.
template <Floats (*router_weights)(const Strips&, int, int)>
__global__ __launch_bounds__(router_warps* warp_lanes) void score_tile(Stamp stamp, ScoreJob job) {
  let_next_start();
  await_previous(stamp);
  const int tokens = job.input.values.count;
  const int width = job.input.values.width;
  const int first_token = blockIdx.x * warp_tokens;
  const int first_expert = (blockIdx.y * router_warps + warp_index()) * warp_experts;
  if (first_expert >= job.router.rows) {
    return;
  }

  float sums[warp_tokens][warp_experts] = {};
#pragma unroll 1
  for (int column = 8 * lane_index(); column < width; column += 8 * warp_lanes) {
    Floats weights[warp_experts];
#pragma unroll
    for (int expert = 0; expert < warp_experts; ++expert) {
      weights[expert] = router_weights(job.router, min(first_expert + expert, job.router.rows - 1), column);
    }
#pragma unroll
    for (int token = 0; token < warp_tokens; ++token) {
      const Floats x =
          load_floats(job.normed + static_cast<size_t>(min(first_token + token, tokens - 1)) * width + column);
#pragma unroll
      for (int expert = 0; expert < warp_experts; ++expert) {
        sums[token][expert] = dot(x, weights[expert], sums[token][expert]);
      }
    }
  }

  float own = 0;
#pragma unroll
  for (int i = 0; i < warp_lanes; ++i) {
    const float sum = warp_sum(sums[i / warp_experts][i % warp_experts]);
    own = i == lane_index() ? sum : own;
  }
  const int token = first_token + lane_index() / warp_experts;
  const int expert = first_expert + lane_index() % warp_experts;
  if (token < tokens && expert < job.router.rows) {
    job.logits[token * job.router.rows + expert] = own;
  }
}

struct GroupJob {
  const int32_t* pair_experts;
  int pairs;
  int experts;
  const ExpertWeights* table;
  ExpertGroups groups;
};

// A counting sort in one block, with a thread for each expert. The order within an expert varies from run to run, but
// a pair's result does not depend on its place in a tile.
__global__ __launch_bounds__(expert_limit) void group_pairs(Stamp stamp, GroupJob job) {
  __shared__ int counts[expert_limit];
  __shared__ int cursors[expert_limit];
  let_next_start();
  const int expert = threadIdx.x;
  counts[expert] = 0;
  await_previous(stamp);
  for (int tile = threadIdx.x; tile < job.groups.tile_count; tile += blockDim.x) {
    job.groups.tiles[tile] = {};
  }
  __syncthreads();
  for (int pair = threadIdx.x; pair < job.pairs; pair += blockDim.x) {
    atomicAdd(&counts[job.pair_experts[pair]], 1);
  }
  __syncthreads();
  if (expert < job.experts && job.table[expert].up == nullptr) {
    counts[expert] = 0;
  }
  __syncthreads();

  if (expert < job.experts) {
    int first = 0;
    int tile = 0;
    for (int earlier = 0; earlier < expert; ++earlier) {
      first += counts[earlier];
      tile += ceil_div<unsigned>(counts[earlier], tile_tokens);
    }
    cursors[expert] = first;
    for (int done = 0; done < counts[expert]; done += tile_tokens) {
      job.groups.tiles[tile++] = {expert, first + done, min(tile_tokens, counts[expert] - done)};
    }
  }
  __syncthreads();
  for (int pair = threadIdx.x; pair < job.pairs; pair += blockDim.x) {
    if (const int own = job.pair_experts[pair]; counts[own] > 0) {
      job.groups.pairs[atomicAdd(&cursors[own], 1)] = pair;
    }
  }
}

}  // namespace

void launch_thin_product(Launcher& launcher, const Input& input, const Product& product) {
  launcher.launch(norm_and_score, {dim3(input.values.count, 1 + product.matrix.rows), router_warps},
                  ScoreJob{input, product.matrix, nullptr, product.out});
}

void launch_scores(Launcher& launcher, const Route& op, float* logits) {
  const int tokens = op.in.count;
  const int experts = op.router.shape.rows;
  const ScoreJob job{{op.in, op.norm}, strips_of(op.router.shape, op.router.data), op.normed.data, logits};
  const bool tiled = tokens > 2 * warp_tokens;
  launcher.launch(norm_and_score, {dim3(tokens, tiled ? 1 : 1 + experts), router_warps}, job);
  if (tiled) {
    const dim3 blocks(ceil_div(tokens, warp_tokens), ceil_div(experts, router_warps * warp_experts));
    launcher.launch(op.router.shape.type == TensorType::f32 ? score_tile<f32_weights_at> : score_tile<weights_at>,
                    {blocks, router_warps, 0, KernelKind::lengthy_using_l1_cache}, job);
  }
}

void launch_group_pairs(Launcher& launcher, const MixExperts& op, const ExpertGroups& groups) {
  launcher.launch(group_pairs, {dim3(1), expert_limit / warp_lanes},
                  GroupJob{op.routing.experts, op.in.count * op.routing.chosen, op.experts, op.table, groups});
}

}  // namespace sluice::cuda
