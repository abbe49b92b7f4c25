// How a warp turns a token's scores into its experts and their weights, all in registers.
#pragma once

#include "cuda/kernels/kernels.h"
#include "cuda/kernels/primitives.cuh"

namespace sluice::cuda {

static_assert(chosen_expert_limit <= warp_lanes);

// Keys are integers that sort as merits do. These two come below every number's.
inline constexpr uint32_t key_of_no_offer = 0;
inline constexpr uint32_t key_of_last_resort = 1;  // for NaN, and outside the best groups

__device__ __forceinline__ uint32_t key_of(float merit) {
  const uint32_t bits = __float_as_uint(merit + 0.0F);  // -0 becomes +0
  return isnan(merit) ? key_of_last_resort : bits >> 31 ? ~bits : bits | 0x80000000;
}

__device__ __forceinline__ float merit_of(uint32_t key) { return __uint_as_float(key >> 31 ? key & 0x7FFFFFFF : ~key); }

// A lane holds `each` experts: its own number, and every 32nd after it. Lane i ends up with the ith choice.
template <int each>
struct Ballot {
  float scores[each];
  uint32_t keys[each];

  // Reads past the L1 cache, which may still hold an earlier layer's scores.
  __device__ __forceinline__ Ballot(const Choice& choice, int token) {
#pragma unroll
    for (int i = 0; i < each; ++i) {
      const int expert = min(expert_at(i), choice.experts - 1);
      scores[i] = __ldcg(&choice.scores[token * choice.experts + expert]);
      const float merit = scores[i] + (choice.bias != nullptr ? choice.bias[expert] : 0);
      keys[i] = expert == expert_at(i) ? key_of(merit) : key_of_no_offer;
    }
  }

  __device__ __forceinline__ static int expert_at(int i) { return i * warp_lanes + lane_index(); }

  __device__ __forceinline__ int pick(int count) {
    int own_expert = 0;
#pragma unroll 1
    for (int slot = 0; slot < count; ++slot) {
      uint32_t key = key_of_no_offer;
      int expert = 0;
#pragma unroll
      for (int i = 0; i < each; ++i) {
        expert = keys[i] > key ? expert_at(i) : expert;
        key = max(key, keys[i]);
      }
      const uint32_t best_key = __reduce_max_sync(all_lanes, key);
      const int best = __reduce_min_sync(all_lanes, key == best_key ? expert : expert_limit);
#pragma unroll
      for (int i = 0; i < each; ++i) {
        keys[i] = expert_at(i) == best ? key_of_no_offer : keys[i];
      }
      own_expert = lane_index() == slot ? best : own_expert;
    }
    return own_expert;
  }

  // This lane's choice, and its weight.
  __device__ __forceinline__ void write(const Choice& choice, int token, int expert) const {
    float score = 0;
#pragma unroll
    for (int i = 0; i < each; ++i) {
      const float offered = __shfl_sync(all_lanes, scores[i], expert % warp_lanes);
      score = expert / warp_lanes == i ? offered : score;
    }
    const float share = share_of(choice, score);
    if (lane_index() < choice.routing.chosen) {
      const int pair = token * choice.routing.chosen + lane_index();
      choice.routing.experts[pair] = expert;
      choice.routing.weights[pair] = choice.expert_scales != nullptr ? share * choice.expert_scales[expert] : share;
    }
  }

 private:
  __device__ __forceinline__ float share_of(const Choice& choice, float score) const {
    const bool is_chosen = lane_index() < choice.routing.chosen;
    if (!choice.is_softmax) {
      // Every score may have underflowed.
      return choice.renormalises ? score / (warp_sum(is_chosen ? score : 0) + 1e-20F) : score;
    }
    if (choice.renormalises) {
      const float largest = merit_of(__reduce_max_sync(all_lanes, is_chosen ? key_of(score) : key_of_no_offer));
      const float power = is_chosen ? expf(score - largest) : 0;
      return __fdividef(power, warp_sum(power));
    }
    float largest = -INFINITY;
#pragma unroll
    for (const float other : scores) {
      largest = fmaxf(largest, other);
    }
    largest = warp_max(largest);
    float sum = 0;
#pragma unroll
    for (int i = 0; i < each; ++i) {
      sum += expert_at(i) < choice.experts ? expf(scores[i] - largest) : 0;
    }
    return __fdividef(expf(score - largest), warp_sum(sum));
  }
};

// For a kernel that makes the choice on its way, among at most `most_inline_experts`.
template <class Use>
__device__ __forceinline__ auto with_ballot(const Choice& choice, int token, Use use) {
  return choice.experts <= 4 * warp_lanes ? use(Ballot<4>(choice, token))
                                          : use(Ballot<most_inline_experts / warp_lanes>(choice, token));
}

}  // namespace sluice::cuda
