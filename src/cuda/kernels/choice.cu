// Turns a router's logits into each token's experts and their weights. One warp takes a token, and its lane i ends up
// with the ith choice.
#include "cuda/kernels/kernels.h"
#include "cuda/kernels/primitives.cuh"

namespace sluice::cuda {
namespace {

static_assert(chosen_expert_limit <= warp_lanes && expert_group_limit <= warp_lanes);

// Keys are integers that sort as merits do. These two come below every number's.
constexpr uint32_t key_of_no_offer = 0;
constexpr uint32_t key_of_last_resort = 1;  // for NaN, and outside the best groups

__device__ __forceinline__ uint32_t key_of(float merit) {
  const uint32_t bits = __float_as_uint(merit + 0.0F);  // -0 becomes +0
  return isnan(merit) ? key_of_last_resort : bits >> 31 ? ~bits : bits | 0x80000000;
}

__device__ __forceinline__ float merit_of(uint32_t key) { return __uint_as_float(key >> 31 ? key & 0x7FFFFFFF : ~key); }

// A softmax needs the whole row, and keeps the order, so it is left until the choice is made.
__device__ __forceinline__ float score_of(Score score, float logit) {
  if (score == Score::softmax) {
    return logit;
  }
  if (score == Score::sigmoid) {
    return 1 / (1 + expf(-logit));
  }
  return sqrtf(fmaxf(logit, 0) + log1pf(expf(-fabsf(logit))));
}

struct ChoiceJob {
  Route op;
  const float* logits;
  const int32_t* tokens;

  __device__ __forceinline__ int experts() const { return op.router.shape.rows; }
};

// Lane g weighs group g.
__device__ __forceinline__ void keep_best_groups(const ChoiceJob& job, uint32_t* keys) {
  const int size = job.experts() / job.op.groups;
  const int group = lane_index();
  uint32_t best = key_of_no_offer;
  uint32_t second = key_of_no_offer;
  // Each lane starts elsewhere in its group, so that they read different banks.
  for (int i = 0, member = group % size; group < job.op.groups && i < size; ++i) {
    const uint32_t key = keys[group * size + member];
    second = max(second, min(best, key));
    best = max(best, key);
    member = member + 1 == size ? 0 : member + 1;
  }
  const uint32_t own = key_of(merit_of(best) + (size > 1 ? merit_of(second) : 0));
  int betters = 0;
  for (int other = 0; other < job.op.groups; ++other) {
    const uint32_t key = __shfl_sync(all_lanes, own, other);
    betters += key > own || (key == own && other < group);
  }
  const uint32_t kept = __ballot_sync(all_lanes, betters < job.op.chosen_groups);
  __syncwarp();
  for (int expert = lane_index(); expert < job.experts(); expert += warp_lanes) {
    keys[expert] = (kept >> (expert / size) & 1) != 0 ? keys[expert] : key_of_last_resort;
  }
}

// With `each` experts in the registers of each lane.
template <int each>
__device__ __forceinline__ int pick_best(const ChoiceJob& job, const uint32_t* all_keys) {
  const int lane = lane_index();
  uint32_t keys[each];
#pragma unroll
  for (int i = 0; i < each; ++i) {
    keys[i] = i * warp_lanes + lane < job.experts() ? all_keys[i * warp_lanes + lane] : key_of_no_offer;
  }
  int own_expert = 0;
  for (int slot = 0; slot < job.op.routing.chosen; ++slot) {
    uint32_t key = key_of_no_offer;
    int expert = 0;
#pragma unroll
    for (int i = 0; i < each; ++i) {
      expert = keys[i] > key ? i * warp_lanes + lane : expert;
      key = max(key, keys[i]);
    }
    const uint32_t best_key = __reduce_max_sync(all_lanes, key);
    const int best = __reduce_min_sync(all_lanes, key == best_key ? expert : expert_limit);
#pragma unroll
    for (int i = 0; i < each; ++i) {
      keys[i] = i * warp_lanes + lane == best ? key_of_no_offer : keys[i];
    }
    own_expert = lane == slot ? best : own_expert;
  }
  return own_expert;
}

// The weight of this lane's choice, before the expert's own scale.
__device__ __forceinline__ float weigh(const ChoiceJob& job, const float* scores, int expert) {
  const bool is_chosen = lane_index() < job.op.routing.chosen;
  const float score = scores[expert];
  if (job.op.score != Score::softmax) {
    // Every score may have underflowed.
    return job.op.renormalise ? score / (warp_sum(is_chosen ? score : 0) + 1e-20F) : score;
  }
  if (job.op.renormalise) {
    const float largest = merit_of(__reduce_max_sync(all_lanes, is_chosen ? key_of(score) : key_of_no_offer));
    const float power = is_chosen ? expf(score - largest) : 0;
    return __fdividef(power, warp_sum(power));
  }
  float largest = -INFINITY;
  for (int other = lane_index(); other < job.experts(); other += warp_lanes) {
    largest = fmaxf(largest, scores[other]);
  }
  largest = warp_max(largest);
  float sum = 0;
  for (int other = lane_index(); other < job.experts(); other += warp_lanes) {
    sum += expf(scores[other] - largest);
  }
  return __fdividef(expf(score - largest), warp_sum(sum));
}

// Four experts a lane at a time, so that their loads are in flight together.
__device__ __forceinline__ void score_experts(const ChoiceJob& job, float* scores, uint32_t* keys) {
  const Route& op = job.op;
#pragma unroll 1
  for (int first = lane_index(); first < job.experts(); first += 4 * warp_lanes) {
    float logits[4];
    float choice_biases[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int expert = min(first + i * warp_lanes, job.experts() - 1);
      logits[i] = job.logits[blockIdx.x * job.experts() + expert] + (op.bias != nullptr ? op.bias[expert] : 0);
      choice_biases[i] = op.choice_bias != nullptr ? op.choice_bias[expert] : 0;
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float score = score_of(op.score, logits[i]);
      scores[first + i * warp_lanes] = score;
      keys[first + i * warp_lanes] = key_of(score + choice_biases[i]);
    }
  }
  __syncwarp();
}

template <int each>
__global__ void choose(Stamp stamp, const __grid_constant__ ChoiceJob job) {
  static_assert(each % 4 == 0);
  __shared__ float scores[each * warp_lanes];
  __shared__ uint32_t keys[each * warp_lanes];
  const Route& op = job.op;
  const int slot = lane_index();
  let_next_start();
  for (const float* vector : {op.bias, op.choice_bias, op.expert_scales}) {
    if (vector != nullptr && slot * warp_lanes < job.experts()) {
      prefetch_line(vector + slot * warp_lanes);
    }
  }
  int expert = 0;
  if (op.fixed != nullptr && slot < op.routing.chosen) {
    expert = static_cast<int>(op.fixed[job.tokens[blockIdx.x] * op.routing.chosen + slot]);
  }
  await_previous(stamp);

  score_experts(job, scores, keys);
  if (op.fixed == nullptr) {
    if (op.chosen_groups < op.groups) {
      keep_best_groups(job, keys);
    }
    expert = pick_best<each>(job, keys);
  }
  const float weight = weigh(job, scores, expert);
  if (slot < op.routing.chosen) {
    const int pair = blockIdx.x * op.routing.chosen + slot;
    op.routing.experts[pair] = expert;
    op.routing.weights[pair] = op.expert_scales != nullptr ? weight * op.expert_scales[expert] : weight;
  }
}

}  // namespace

void launch_choice(Launcher& launcher, const Route& op, const float* logits, const int32_t* tokens) {
  const int experts = op.router.shape.rows;
  const auto kernel = experts <= 4 * warp_lanes    ? choose<4>
                      : experts <= 16 * warp_lanes ? choose<16>
                                                   : choose<expert_limit / warp_lanes>;
  launcher.launch(kernel, {dim3(op.in.count), 1}, ChoiceJob{op, logits, tokens});
}

}  // namespace sluice::cuda
