#include "cpu/feed_forward.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "cpu/products.h"

namespace sluice::cpu {
namespace {

// A pair is one token with one of its experts. Prefill has too many to keep the hidden rows of all, so it goes through
// the experts in waves of this many rows, or of as many as one expert may have.
int hidden_rows(int tokens, int chosen) { return std::max(tokens, std::min(tokens * chosen, 512)); }

Operand hidden_operand(Workspace& work, int rows, const MatrixShape& down) {
  return {work.scratch, static_cast<uint64_t>(rows), down.columns, work.reads_values(down.type),
          work.reads_strips(down.type)};
}

const float* bias_of(const float* biases, const MatrixShape& shape, int expert) {
  return biases != nullptr ? biases + int64_t{expert} * shape.rows : nullptr;
}

// One MixExperts under way. Pairs are sorted by expert, and each has a row of its own for its result.
class Mixture {
 public:
  Mixture(Workspace& work, const MixExperts& op)
      : work_(work),
        op_(op),
        pairs_(op.in.count * op.routing.chosen),
        first_pair_(work.scratch.take<int>(op.experts + 1)),
        sorted_index_(work.scratch.take<int>(pairs_)),
        inputs_(work.scratch.take<Input>(pairs_)),
        gated_(work.scratch.take<GatedProduct>(op.experts)),
        downs_(work.scratch.take<Product>(op.experts)),
        results_{work.scratch.take<float>(int64_t{pairs_} * op.in.width).data(), pairs_, op.in.width},
        hidden_(hidden_operand(work, hidden_rows(op.in.count, op.routing.chosen), op.down)) {
    sort_pairs(prepare_inputs(work, op.in, {}, work.reads_strips(op.gate.type) || work.reads_strips(op.up.type)));
  }

  void compute(const ExpertArrivals& arrivals) {
    if (std::ssize(hidden_.inputs) == pairs_) {
      // Every pair has its own hidden row, so an expert can start before its down matrix is here.
      run_gated(arrivals.gate_up, false);
      run_downs(arrivals.down, false);
      return;
    }
    for (std::span<const int> rest = arrivals.down; !rest.empty();) {
      size_t count = 0;
      for (int rows = 0; count < rest.size() && rows + tokens_of(rest[count]) <= std::ssize(hidden_.inputs); ++count) {
        rows += tokens_of(rest[count]);
      }
      run_gated(rest.first(count), true);
      run_downs(rest.first(count), true);
      rest = rest.subspan(count);
    }
  }

  std::span<const int> routed_experts() {
    const std::span<int> experts = work_.scratch.take<int>(op_.experts);
    std::iota(experts.begin(), experts.end(), 0);
    return {experts.begin(), std::ranges::remove(experts, 0, [&](int expert) { return tokens_of(expert); }).begin()};
  }

  // In router order, not arrival order, so that disk timing cannot change a logit.
  void add_to_residual() {
    work_.for_each_row(op_.in.count, [&](int token) {
      float* __restrict residual = row_of(op_.residual, token);
      for (int pair = token * op_.routing.chosen; pair < (token + 1) * op_.routing.chosen; ++pair) {
        if (op_.routing.experts[pair] == routed_elsewhere) {
          continue;
        }
        const float weight = op_.scale * op_.routing.weights[pair];
        const float* result = row_of(results_, sorted_index_[pair]);
        for (int i = 0; i < results_.width; ++i) {
          residual[i] += weight * result[i];
        }
      }
    });
  }

 private:
  int tokens_of(int expert) const { return first_pair_[expert + 1] - first_pair_[expert]; }

  // A counting sort. Filling each expert's run from its end leaves `first_pair_` at the runs' starts.
  void sort_pairs(std::span<const Input> token_inputs) {
    std::ranges::fill(first_pair_, 0);
    for (int pair = 0; pair < pairs_; ++pair) {
      if (const int32_t expert = op_.routing.experts[pair]; expert != routed_elsewhere) {
        ++first_pair_[expert];
      }
    }
    std::partial_sum(first_pair_.begin(), first_pair_.end(), first_pair_.begin());
    for (int pair = pairs_ - 1; pair >= 0; --pair) {
      if (const int32_t expert = op_.routing.experts[pair]; expert != routed_elsewhere) {
        sorted_index_[pair] = --first_pair_[expert];
        inputs_[sorted_index_[pair]] = token_inputs[pair / op_.routing.chosen];
      }
    }
  }

  // In a wave, the experts' hidden rows follow one another from row 0.
  void run_gated(std::span<const int> experts, bool wave) {
    int row = 0;
    for (size_t i = 0; i < experts.size(); row += tokens_of(experts[i++])) {
      const int first = first_pair_[experts[i]];
      const ExpertWeights& weights = op_.table[experts[i]];
      gated_[i] = {{op_.gate, weights.gate},
                   {op_.up, weights.up},
                   inputs_.subspan(first, tokens_of(experts[i])),
                   wave ? row : first,
                   bias_of(op_.biases.gate, op_.gate, experts[i]),
                   bias_of(op_.biases.up, op_.up, experts[i])};
    }
    multiply(work_, gated_.first(experts.size()), op_.activation, hidden_);
  }

  void run_downs(std::span<const int> experts, bool wave) {
    int row = 0;
    for (size_t i = 0; i < experts.size(); row += tokens_of(experts[i++])) {
      const int first = first_pair_[experts[i]];
      const int tokens = tokens_of(experts[i]);
      downs_[i] = {{.matrix = {op_.down, op_.table[experts[i]].down},
                    .bias = bias_of(op_.biases.down, op_.down, experts[i]),
                    .out = {row_of(results_, first), tokens, results_.width}},
                   hidden_.inputs.subspan(wave ? row : first, tokens)};
    }
    multiply(work_, work_.kernels, downs_.first(experts.size()));
  }

  Workspace& work_;
  const MixExperts& op_;
  int pairs_;
  std::span<int> first_pair_;      // [experts + 1]
  std::span<int> sorted_index_;    // [tokens, chosen]
  std::span<Input> inputs_;        // [pairs], sorted
  std::span<GatedProduct> gated_;  // [experts]
  std::span<Product> downs_;       // [experts]
  Rows results_;                   // [pairs, width], sorted
  Operand hidden_;
};

}  // namespace

uint64_t feed_forward_scratch_bytes(const StepLimits& limits) {
  const uint64_t tokens = limits.tokens;
  const uint64_t pairs = tokens * limits.chosen_experts;
  const uint64_t lists = 2 * Scratch::bytes_for<int>(limits.experts + 1) + Scratch::bytes_for<int>(pairs) +
                         Scratch::bytes_for<Input>(pairs) + Scratch::bytes_for<GatedProduct>(limits.experts) +
                         Scratch::bytes_for<Product>(limits.experts);
  const uint64_t mixture = lists + Scratch::bytes_for<float>(pairs * limits.width) +
                           Operand::bytes_for(hidden_rows(limits.tokens, limits.chosen_experts), limits.expert_width);
  return Operand::bytes_for(tokens, limits.width) + std::max({Operand::bytes_for(tokens, limits.mlp_width), mixture,
                                                              Scratch::bytes_for<float>(tokens * limits.experts)});
}

uint64_t feed_forward_panel_bytes(const StepLimits& limits) {
  return std::max(
      panel_bytes(limits.tokens, limits.mlp_width),
      panel_bytes(hidden_rows(limits.tokens, limits.chosen_experts), std::max(limits.width, limits.expert_width)));
}

void gated_mlp(Workspace& work, const GatedMlp& op) {
  const bool as_strips = work.reads_strips(op.gate.shape.type) || work.reads_strips(op.up.shape.type);
  const GatedProduct gated{op.gate, op.up, prepare_inputs(work, op.input(), op.norm, as_strips), 0};
  const Operand hidden = hidden_operand(work, op.residual.count, op.down.shape);
  multiply(work, {&gated, 1}, op.activation, hidden);
  const Product down{{.matrix = op.down, .scale = op.scale, .accumulate = true, .out = op.residual}, hidden.inputs};
  multiply(work, work.kernels, {&down, 1});
}

void mix_experts(Workspace& work, const MixExperts& op) {
  Mixture mixture(work, op);
  if (op.feed == nullptr) {
    const std::span<const int> experts = mixture.routed_experts();
    mixture.compute({experts, experts});
  } else {
    for (ExpertArrivals arrivals; op.feed->next(arrivals);) {
      work.waiting_feed = op.feed;
      mixture.compute(arrivals);
      if (std::exchange(work.waiting_feed, nullptr) != nullptr) {
        op.feed->meanwhile();
      }
    }
  }
  mixture.add_to_residual();
}

}  // namespace sluice::cpu
