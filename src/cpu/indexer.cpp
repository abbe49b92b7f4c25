#include "cpu/indexer.h"

#include <algorithm>
#include <array>
#include <bit>

#include "cpu/latent_rows.h"

namespace sluice::cpu {
namespace {

// Tokens take turns at this much scratch memory, or at what one of them needs.
constexpr int64_t usual_scores = 16 * mib / sizeof(float);
// Keys that are multiplied at a time, as a matrix of weights whose "tokens" are the heads.
constexpr int block_keys = 128;
constexpr int task_keys = 4 * block_keys;
static_assert(block_keys * index_head_limit <= task_results);
static_assert(sizeof(Half) * block_keys * index_key_limit <= sizeof(float) * task_results);

int64_t score_capacity(int64_t tokens, int64_t rows) { return std::max(rows, std::min(tokens * rows, usual_scores)); }

void score_keys(const Kernels& kernels, const ChooseLatents& op, int step_row, const StepSequence& sequence, int first,
                int end, ThreadScratch& scratch, float* scores) {
  const int width = op.keys.width;
  const int heads = op.weights.width;
  std::array<Input, index_head_limit> queries;
  for (int head = 0; head < heads; ++head) {
    queries[head].values = row_of(op.queries, step_row) + head * width;
  }
  auto* keys = reinterpret_cast<std::byte*>(scratch.results[1]);
  for (; first < end; first += block_keys) {
    const int count = std::min(block_keys, end - first);
    for (int i = 0; i < count; ++i) {
      read_latent(kernels, op.keys, sequence, first + i, reinterpret_cast<Half*>(keys) + i * width);
    }
    kernels.multiply_tiles(
        {{TensorType::f16, count, width}, keys, queries.data(), heads, scratch.results[0], block_keys, scratch.tile});
    float* __restrict sums = scores + first;
    std::fill_n(sums, count, 0.0F);
    for (int head = 0; head < heads; ++head) {
      const float weight = row_of(op.weights, step_row)[head];
      const float* products = scratch.results[0] + head * block_keys;
      for (int i = 0; i < count; ++i) {
        sums[i] += weight * std::max(0.0F, products[i]);
      }
    }
  }
}

uint32_t rank_of(float score) { return rank_of_score(std::bit_cast<uint32_t>(score)); }

// Finds the least rank that is chosen, a digit at a time, and then lists the rows.
void choose_best_keys(std::span<const float> scores, std::span<int32_t> chosen) {
  constexpr int digit_bits = 11;
  uint32_t least = 0;
  auto wanted = static_cast<int>(chosen.size());  // of those whose digits so far are `least`'s
  for (int shift = 2 * digit_bits; shift >= 0; shift -= digit_bits) {
    std::array<int, 1 << digit_bits> counts{};
    for (const float score : scores) {
      if (const uint32_t digit = (rank_of(score) ^ least) >> shift; digit < counts.size()) {
        ++counts[digit];
      }
    }
    uint32_t digit = counts.size() - 1;
    for (; counts[digit] < wanted; --digit) {
      wanted -= counts[digit];
    }
    least |= digit << shift;
  }
  for (size_t row = 0, count = 0; count < chosen.size(); ++row) {
    const uint32_t rank = rank_of(scores[row]);
    if (rank > least || (rank == least && wanted-- > 0)) {
      chosen[count++] = static_cast<int32_t>(row);
    }
  }
}

}  // namespace

uint64_t indexer_scratch_bytes(const StepLimits& limits) {
  return Scratch::bytes_for<StepToken>(limits.tokens) +
         Scratch::bytes_for<float>(limits.chooses_latents ? score_capacity(limits.tokens, limits.context) : 0);
}

void choose_latents(Workspace& work, const Step& step, const ChooseLatents& op) {
  const std::span<const StepToken> tokens = list_tokens(work, step);
  // 0 for a token that has nothing to choose.
  const auto keys_of = [&](const StepToken& token) {
    const int seen = op.keys.end_seen(token.position);
    return op.chosen.narrows(seen) ? seen : 0;
  };
  const int longest = keys_of(std::ranges::max(tokens, {}, &StepToken::position));
  if (longest == 0) {
    return;
  }
  const std::span<float> scores = work.scratch.take<float>(score_capacity(op.queries.count, longest));
  const auto turn = static_cast<int>(scores.size() / longest);
  for (int first = 0; first < op.queries.count; first += turn) {
    const int count = std::min(turn, op.queries.count - first);
    // Neighbouring tasks have the same keys.
    work.pool.for_each(count * ceil_div(longest, task_keys), [&](int task, int thread) {
      const StepToken& token = tokens[first + task % count];
      const int first_key = task / count * task_keys;
      score_keys(work.kernels, op, first + task % count, *token.sequence, first_key,
                 std::min(first_key + task_keys, keys_of(token)), work.scratch_of(thread),
                 &scores[int64_t{task % count} * longest]);
    });
    work.pool.for_each(count, [&](int task, int /*thread*/) {
      if (const int keys = keys_of(tokens[first + task]); keys > 0) {
        choose_best_keys(
            scores.subspan(int64_t{task} * longest, keys),
            {op.chosen.rows + int64_t{first + task} * op.chosen.count, static_cast<size_t>(op.chosen.count)});
      }
    });
  }
}

}  // namespace sluice::cpu
