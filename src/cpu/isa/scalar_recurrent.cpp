// The reference kernels of the recurrent operations: each formula as it is written.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "cpu/recurrent_kernels.h"

namespace sluice::cpu {
namespace {

float plain_silu(float x) { return x / (1 + std::exp(-x)); }

void plain_convolve(const ConvolveChannels& job) {
  const Convolve& op = job.op;
  for (int row = job.rows.first; row < job.rows.first + job.rows.count; ++row) {
    for (int i = 0; i < job.channels; ++i) {
      const int channel = job.first_channel + i;
      const auto gate = [&](const Columns& gates) { return gates.data == nullptr ? 1 : gates.row(row)[channel]; };
      std::array<float, tap_limit> x{};
      x.back() = op.in.row(row)[channel] * gate(op.in_gate);
      for (int j = tap_limit - 2; j >= 0; --j) {
        x[j] = std::exchange(job.history[j * job.channels + i], x[j + 1]);
      }
      const float bias = op.bias == nullptr ? 0 : op.bias[channel];
      const float sum = std::inner_product(x.end() - op.taps, x.end(), op.weights + channel * op.taps, bias);
      op.out.data[int64_t{row} * op.out.width + channel] =
          gate(op.out_gate) * (op.applies_silu ? plain_silu(sum) : sum);
    }
  }
}

void plain_scale_to_length(const float* in, int count, float length, float* out) {
  const float factor = length / std::sqrt(std::inner_product(in, in + count, in, 0.0F) + unit_length_epsilon);
  std::transform(in, in + count, out, [factor](float value) { return value * factor; });
}

template <ScanRule rule>
void plain_scan(const ScanHead& job) {
  for (int column = 0; column < job.value_size; ++column) {
    float* state = job.state + column / band_columns * band_columns * job.key_size + column % band_columns;
    const auto read = [&](const float* address) {
      float sum = 0;
      for (int i = 0; i < job.key_size; ++i) {
        sum += address[i] * state[i * band_columns];
      }
      return sum;
    };
    for (int token = 0; token < job.tokens; ++token) {
      const float* key = job.tile.keys[token];
      const float decay = job.tile.decays[token];
      const float value = job.values.row(token)[column];
      const float recalled = rule == ScanRule::gated_delta ? decay * read(key) : 0;
      const float written = job.tile.strengths[token] * (value - recalled);
      for (int i = 0; i < job.key_size; ++i) {
        state[i * band_columns] = decay * state[i * band_columns] + key[i] * written;
      }
      job.out[token * job.out_stride + column] = read(job.tile.queries[token]) + job.skip * value;
    }
  }
}

void plain_gate(float* values, const float* gates, int count) {
  for (int i = 0; i < count; ++i) {
    values[i] *= plain_silu(gates[i]);
  }
}

}  // namespace

const RecurrentKernels& scalar_recurrent_kernels() {
  static constexpr RecurrentKernels kernels{plain_convolve, plain_scale_to_length, plain_scan<ScanRule::gated_delta>,
                                            plain_scan<ScanRule::mamba2>, plain_gate};
  return kernels;
}

}  // namespace sluice::cpu
