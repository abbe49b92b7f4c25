#include "cpu/recurrent.h"

#include <algorithm>
#include <cmath>

namespace sluice::cpu {
namespace {

// A decay below e^this counts as zero, since it would make subnormal numbers, which some processors are slow with.
constexpr float least_log_decay = -40;

// Calls body(sequence, rows, part) for each of `parts` of each sequence. Sequences vary fastest, so that every thread's
// run of tasks has its share of a long one.
template <class Body>
void for_each_part(Workspace& work, const Step& step, int parts, const Body& body) {
  const auto sequences = static_cast<int>(step.sequences.size());
  work.pool.for_each(parts * sequences, [&](int task, int /*thread*/) {
    const StepSequence& sequence = step.sequences[task % sequences];
    RowRange rows{0, sequence.tokens};
    for (const StepSequence& earlier : step.sequences.first(task % sequences)) {
      rows.first += earlier.tokens;
    }
    body(sequence, rows, task / sequences);
  });
}

// `count` floats of a sequence's slot, from `first` on.
float* open_state(const StateSlots& slots, const StepSequence& sequence, int first, int count) {
  float* state = reinterpret_cast<float*>(slots.base + sequence.state * slots.stride_bytes) + first;
  if (sequence.position == 0) {
    std::fill_n(state, count, 0.0F);
  }
  return state;
}

float softplus(float x) { return x > 20 ? x : std::log1p(std::exp(x)); }

void fill_tile(const RecurrentKernels& kernels, const Scan& op, int head, RowRange rows, ScanTile& tile) {
  const int size = op.shape.key_size;
  const int first = op.shape.group_of(head) * size;
  for (int token = 0; token < rows.count; ++token) {
    const int row = rows.first + token;
    const float step = softplus(op.steps.row(row)[head] + op.step_bias[head]);
    const float log_decay = op.rates[head] * step;
    tile.decays[token] = log_decay < least_log_decay ? 0 : std::exp(log_decay);
    if (op.rule == ScanRule::gated_delta) {
      const float query_length = 1 / std::sqrt(static_cast<float>(size));
      kernels.scale_to_length(op.queries.row(row) + first, size, query_length, tile.queries[token]);
      kernels.scale_to_length(op.keys.row(row) + first, size, 1, tile.keys[token]);
      tile.strengths[token] = 1 / (1 + std::exp(-op.strengths.row(row)[head]));
    } else {
      std::copy_n(op.queries.row(row) + first, size, tile.queries[token]);
      std::copy_n(op.keys.row(row) + first, size, tile.keys[token]);
      tile.strengths[token] = step;
    }
  }
}

// Norms the run of a row's outputs that starts at `column`.
void norm_run(const Workspace& work, const Scan& op, int row, int column) {
  float* run = row_of(op.out, row) + column;
  work.kernels.normalise(run, op.norm_weight_at(column), op.norm.width, op.norm.epsilon, run);
}

// All but Mamba's norm, which needs other heads too.
void scan_head(const Workspace& work, const RecurrentKernels& kernels, const Scan& op, int head, RowRange rows,
               float* state) {
  const bool is_delta = op.rule == ScanRule::gated_delta;
  const int size = op.shape.value_size;
  const int column = head * size;
  ScanTile tile;
  for (int first = rows.first, end = first + rows.count; first < end; first += scan_tile_tokens) {
    const int tokens = std::min(scan_tile_tokens, end - first);
    fill_tile(kernels, op, head, {first, tokens}, tile);
    const ScanHead job{.tile = tile,
                       .tokens = tokens,
                       .key_size = op.shape.key_size,
                       .value_size = size,
                       .values = {op.values.row(first) + column, op.values.stride},
                       .skip = is_delta ? 0 : op.skips[head],
                       .state = state,
                       .out = row_of(op.out, first) + column,
                       .out_stride = op.out.width};
    (is_delta ? kernels.scan_delta : kernels.scan_mamba)(job);
    for (int row = first; row < first + tokens; ++row) {
      if (is_delta) {
        norm_run(work, op, row, column);
      }
      kernels.gate(row_of(op.out, row) + column, op.gates.row(row) + column, size);
    }
  }
}

}  // namespace

void convolve(Workspace& work, const RecurrentKernels& kernels, const Step& step, const Convolve& op) {
  const int parts = ceil_div(op.out.width, convolved_channels);
  for_each_part(work, step, parts, [&](const StepSequence& sequence, RowRange rows, int part) {
    const int first = part * convolved_channels;
    const int channels = std::min(convolved_channels, op.out.width - first);
    float* history = open_state(op.history, sequence, first * (tap_limit - 1), channels * (tap_limit - 1));
    kernels.convolve({op, rows, first, channels, history});
  });
}

void scan(Workspace& work, const RecurrentKernels& kernels, const Step& step, const Scan& op) {
  const int head_floats = op.shape.key_size * op.shape.value_size;
  for_each_part(work, step, op.shape.heads, [&](const StepSequence& sequence, RowRange rows, int head) {
    scan_head(work, kernels, op, head, rows, open_state(op.state, sequence, head * head_floats, head_floats));
  });
  if (op.rule == ScanRule::mamba2) {
    work.for_each_row(op.out.count, [&](int row) {
      for (int column = 0; column < op.out.width; column += op.norm.width) {
        norm_run(work, op, row, column);
      }
    });
  }
}

}  // namespace sluice::cpu
