#include "cpu/latent_rows.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "cpu/head_pages.h"
#include "cpu/products.h"
#include "cpu/rotary_table.h"
#include "format/dequantise.h"

namespace sluice::cpu {
namespace {

using LatentFloats = std::array<float, latent_row_limit>;

std::byte* latent_row(const LatentMemory& memory, const StepSequence& sequence, int row) {
  return memory.row_at((memory.pages.windowed ? sequence.window_pages : sequence.pages).data(), row);
}

void write_latent(const Kernels& kernels, const LatentMemory& memory, const float* values, std::byte* row) {
  if (memory.pages.type == PageType::f16) {
    return kernels.to_halves(values, memory.width, reinterpret_cast<Half*>(row));
  }
  auto* scales = reinterpret_cast<Half*>(row + memory.width);
  for (int first = 0; first < memory.width; first += latent_group) {
    const int count = std::min(latent_group, memory.width - first);
    scales[first / latent_group] = store_codes(values + first, count, reinterpret_cast<int8_t*>(row) + first, 1);
  }
}

// The softmax of each value of a row, as Pooling::state has it.
class RowPool {
 public:
  explicit RowPool(int width) : width_(width) {
    std::fill_n(floats_.data(), width, no_score);
    std::fill_n(floats_.data() + width, 2 * width, 0.0F);
  }

  void load(const float* state) { std::copy_n(state, 3 * width_, floats_.data()); }
  void save(float* state) const { std::copy_n(floats_.data(), 3 * width_, state); }

  void add(const float* values, const float* gates, const float* bias) {
    float* peaks = floats_.data();
    float* totals = peaks + width_;
    float* sums = totals + width_;
    for (int i = 0; i < width_; ++i) {
      const float gate = gates[i] + bias[i];
      const float lesser = std::exp(-std::abs(gate - peaks[i]));
      const float fade = gate > peaks[i] ? lesser : 1;
      const float weight = gate > peaks[i] ? 1 : lesser;
      peaks[i] = std::max(peaks[i], gate);
      totals[i] = totals[i] * fade + weight;
      sums[i] = sums[i] * fade + weight * values[i];
    }
  }

  void write_means(float* out) const {
    const float* totals = floats_.data() + width_;
    std::transform(totals + width_, totals + 2 * width_, totals, out, std::divides());
  }

 private:
  int width_;
  std::array<float, 3 * latent_row_limit> floats_;
};

// Whether the row is complete, and so in `out`. Tokens are added one by one, so a row does not depend on the steps.
bool pool_row(const StoreLatents& op, const StepSequence& sequence, int first_step_row, int row, float* out) {
  const Pooling& pooling = op.pooling;
  const int width = op.memory.width;
  float* state = reinterpret_cast<float*>(pooling.state.base + sequence.state * pooling.state.stride_bytes) +
                 row % pooling.open_rows() * 3 * width;
  RowPool pool(width);
  if (op.first_token_of(row) < sequence.position) {
    pool.load(state);
  }
  const int end = std::min(op.end_token_of(row), sequence.position + sequence.tokens);
  for (int token = std::max(op.first_token_of(row), sequence.position); token < end; ++token) {
    const int column = op.first_column(row, token);
    const int64_t at = int64_t{first_step_row + token - sequence.position} * op.values.width + column;
    pool.add(op.values.data + at, pooling.gates + at,
             pooling.position_bias + token % op.memory.ratio * op.values.width + column);
  }
  if (end < op.end_token_of(row)) {
    pool.save(state);
    return false;
  }
  pool.write_means(out);
  return true;
}

void norm_latent(const Kernels& kernels, const StoreLatents& op, float* values) {
  const int width = op.norm.width;
  if (op.norm_bias != nullptr) {
    const float mean = std::accumulate(values, values + width, 0.0F) / width;
    std::transform(values, values + width, values, [mean](float value) { return value - mean; });
  }
  apply_norm(kernels, op.norm, values, width, values);
  if (op.norm_bias != nullptr) {
    std::transform(values, values + width, op.norm_bias, values, std::plus());
  }
}

void store_latent(const Kernels& kernels, const StoreLatents& op, const StepSequence& sequence, int first_step_row,
                  int row) {
  alignas(64) LatentFloats values;
  if (op.pooling.gates == nullptr) {
    std::copy_n(row_of(op.values, first_step_row + row - sequence.position), op.memory.width, values.data());
  } else if (!pool_row(op, sequence, first_step_row, row, values.data())) {
    return;
  }
  norm_latent(kernels, op, values.data());
  LatentFloats angles;
  find_angles(op.rotary, row * op.memory.ratio, angles.data());
  rotate_by(op.rotary, angles.data(), values.data() + op.rotary_start);
  write_latent(kernels, op.memory, values.data(), latent_row(op.memory, sequence, row));
}

}  // namespace

std::span<const StepToken> list_tokens(Workspace& work, const Step& step) {
  const std::span<StepToken> tokens = work.scratch.take<StepToken>(step.tokens.size());
  size_t row = 0;
  for (const StepSequence& sequence : step.sequences) {
    for (int i = 0; i < sequence.tokens; ++i) {
      tokens[row++] = {&sequence, sequence.position + i};
    }
  }
  return tokens;
}

void read_latent(const Kernels& kernels, const LatentMemory& memory, const StepSequence& sequence, int row, Half* out) {
  const std::byte* stored = latent_row(memory, sequence, row);
  if (memory.pages.type == PageType::f16) {
    std::copy_n(reinterpret_cast<const Half*>(stored), memory.width, out);
    return;
  }
  const auto* scales = reinterpret_cast<const Half*>(stored + memory.width);
  for (int first = 0; first < memory.width; first += latent_group) {
    const float scale = half_to_float(scales[first / latent_group]);
    kernels.widen_codes(reinterpret_cast<const int8_t*>(stored) + first, &scale, true,
                        std::min(latent_group, memory.width - first), out + first);
  }
}

uint64_t latent_rows_scratch_bytes(const StepLimits& limits) {
  const uint64_t heads = uint64_t{1} * limits.tokens * limits.latent_heads;
  return Scratch::bytes_for<Strip>(heads * ceil_div(limits.latent_width, strip_size)) +
         Scratch::bytes_for<Input>(heads) + Scratch::bytes_for<Product>(limits.latent_heads) +
         Scratch::bytes_for<StepToken>(limits.tokens);
}

void project_heads(Workspace& work, const ProjectHeads& op) {
  const int tokens = op.in.count;
  const MatrixShape shape{op.matrix.shape.type, op.matrix.shape.rows / op.heads, op.matrix.shape.columns};
  // [heads, tokens]
  const Operand operand(work.scratch, int64_t{op.heads} * tokens, shape.columns, false, work.reads_strips(shape.type));
  const std::span<Product> products = work.scratch.take<Product>(op.heads);
  work.pool.for_each(op.heads, [&](int head, int /*thread*/) {
    const std::span<Input> inputs = operand.inputs.subspan(int64_t{head} * tokens, tokens);
    for (int token = 0; token < tokens; ++token) {
      inputs[token].values = row_of(op.in, token) + head * (op.in.width / op.heads);
      if (Strip* strips = operand.strips_of(int64_t{head} * tokens + token)) {
        work.kernels.quantise(inputs[token].values, 0, shape.columns, shape.columns, strips);
      }
    }
    products[head] = {{.matrix = {shape, op.matrix.data + head * shape.bytes()},
                       .out = {op.out.data + head * shape.rows, tokens, op.out.width}},
                      inputs};
  });
  multiply(work, work.kernels, products);
}

void rotate_heads(Workspace& work, const Step& step, const RotateHeads& op) {
  const std::span<const StepToken> tokens = list_tokens(work, step);
  LatentFloats ones;
  ones.fill(1);
  const Norm norm{op.norm_epsilon > 0 ? ones.data() : nullptr, op.head_size, op.norm_epsilon};
  work.for_each_row(op.rows.count, [&](int row) {
    LatentFloats angles;
    find_angles(op.rotary, op.backwards ? -tokens[row].position : tokens[row].position, angles.data());
    for (float* head = row_of(op.rows, row); head < row_of(op.rows, row + 1); head += op.head_size) {
      apply_norm(work.kernels, norm, head, op.head_size, head);
      rotate_by(op.rotary, angles.data(), head + op.rotary_start);
    }
  });
}

void store_latents(Workspace& work, const Step& step, const StoreLatents& op) {
  const std::span<const StepToken> tokens = list_tokens(work, step);
  work.pool.for_each(op.values.count, [&](int step_row, int /*thread*/) {
    const StepSequence& sequence = *tokens[step_row].sequence;
    const int task = tokens[step_row].position - sequence.position;
    op.for_rows_of_task(task, sequence.position, sequence.tokens,
                        [&](int row) { store_latent(work.kernels, op, sequence, step_row - task, row); });
  });
}

}  // namespace sluice::cpu
