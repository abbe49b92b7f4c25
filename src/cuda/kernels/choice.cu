// The choice of experts as a kernel of its own, with a warp for each token.
#include "cuda/kernels/choice.cuh"

namespace sluice::cuda {
namespace {

static_assert(expert_group_limit <= warp_lanes);

struct ChoiceJob {
  Choice choice;
  const int32_t* tokens;
};

// Lane g weighs group g.
template <int each>
__device__ __forceinline__ void keep_best_groups(const Choice& choice, Ballot<each>& ballot) {
  __shared__ uint32_t keys[each * warp_lanes];
#pragma unroll
  for (int i = 0; i < each; ++i) {
    keys[ballot.expert_at(i)] = ballot.keys[i];
  }
  __syncwarp();
  const int size = choice.experts / choice.groups;
  const int group = lane_index();
  uint32_t best = key_of_no_offer;
  uint32_t second = key_of_no_offer;
  // Each lane starts elsewhere in its group, so that they read different banks.
  for (int i = 0, member = group % size; group < choice.groups && i < size; ++i) {
    const uint32_t key = keys[group * size + member];
    second = max(second, min(best, key));
    best = max(best, key);
    member = member + 1 == size ? 0 : member + 1;
  }
  const uint32_t own = key_of(merit_of(best) + (size > 1 ? merit_of(second) : 0));
  int betters = 0;
  for (int other = 0; other < choice.groups; ++other) {
    const uint32_t key = __shfl_sync(all_lanes, own, other);
    betters += key > own || (key == own && other < group);
  }
  const uint32_t kept = __ballot_sync(all_lanes, betters < choice.chosen_groups);
#pragma unroll
  for (int i = 0; i < each; ++i) {
    if (const int expert = ballot.expert_at(i); expert < choice.experts && (kept >> (expert / size) & 1) == 0) {
      ballot.keys[i] = key_of_last_resort;
    }
  }
}

// Blocks: [tokens].
template <int each>
__global__ void choose(Stamp stamp, const __grid_constant__ ChoiceJob job) {
  const Choice& choice = job.choice;
  const int slot = lane_index();
  let_next_start();
  for (const float* vector : {choice.bias, choice.expert_scales}) {
    if (vector != nullptr && slot * warp_lanes < choice.experts) {
      prefetch_line(vector + slot * warp_lanes);
    }
  }
  int expert = 0;
  if (choice.fixed != nullptr && slot < choice.routing.chosen) {
    expert = static_cast<int>(choice.fixed[job.tokens[blockIdx.x] * choice.routing.chosen + slot]);
  }
  await_previous(stamp);

  Ballot<each> ballot(choice, blockIdx.x);
  if (choice.fixed == nullptr) {
    if (choice.chosen_groups < choice.groups) {
      keep_best_groups(choice, ballot);
    }
    expert = ballot.pick(choice.routing.chosen);
  }
  ballot.write(choice, blockIdx.x, expert);
}

}  // namespace

void launch_choice(Launcher& launcher, const Choice& choice, int count, const int32_t* tokens) {
  const auto kernel = choice.experts <= 4 * warp_lanes    ? choose<4>
                      : choice.experts <= 16 * warp_lanes ? choose<16>
                                                          : choose<expert_limit / warp_lanes>;
  launcher.launch(kernel, {dim3(count), 1}, ChoiceJob{choice, tokens});
}

}  // namespace sluice::cuda
