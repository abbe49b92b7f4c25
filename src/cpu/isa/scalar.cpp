// The reference kernels: plain loops in float32, to read first and to test the others against.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "cpu/kernels.h"
#include "format/dequantise.h"

namespace sluice::cpu {
namespace {

void multiply(const Multiply& job) {
  std::array<float, strip_size> weights{};
  for (int row = 0; row < job.shape.rows; ++row) {
    for (int token = 0; token < job.tokens; ++token) {
      job.out[token * job.out_stride + row] = 0;
    }
    for (int column = 0; column < job.shape.columns; column += strip_size) {
      const int count = std::min(strip_size, job.shape.columns - column);
      const uint64_t offset = row * job.shape.row_bytes() + MatrixShape{job.shape.type, 1, column}.bytes();
      dequantise(job.shape.type, job.weights + offset, std::span(weights).first(count));
      for (int token = 0; token < job.tokens; ++token) {
        job.out[token * job.out_stride + row] +=
            std::inner_product(weights.data(), weights.data() + count, job.inputs[token].values + column, 0.0F);
      }
    }
  }
}

void normalise(const float* in, const float* weight, int count, float epsilon, float* out) {
  const float factor = 1 / std::sqrt(std::inner_product(in, in + count, in, 0.0F) / count + epsilon);
  for (int i = 0; i < count; ++i) {
    out[i] = in[i] * factor * weight[i];
  }
}

void activate(const Activation& activation, float* gate, const float* up, int count) {
  for (int i = 0; i < count; ++i) {
    const float x = std::min(gate[i], activation.limit);
    const float y = std::clamp(up[i], -activation.limit, activation.limit) + activation.up_offset;
    gate[i] = x / (1 + std::exp(-x * (activation.linear + activation.cubic * x * x))) * y;
  }
}

void sigmoid(float* values, int count) {
  std::transform(values, values + count, values, [](float x) { return 1 / (1 + std::exp(-x)); });
}

void widen_codes(const int8_t* codes, const float* scales, bool one_scale, int count, Half* out) {
  for (int i = 0; i < count; ++i) {
    out[i] = float_to_half(static_cast<float>(codes[i]) * scales[one_scale ? 0 : i]);
  }
}

void to_halves(const float* in, int count, Half* out) { std::transform(in, in + count, out, float_to_half); }

void attend_page(const AttendPage& job) {
  for (int row = 0; row < job.rows; ++row) {
    float* mix = job.mixes + row * job.head_size;
    for (int token = std::max(job.first[row], 0); token < std::min(job.end[row], page_tokens); ++token) {
      float score = 0;
      for (int i = 0; i < job.head_size; ++i) {
        score += job.queries[row][i] * half_to_float(job.keys[i * page_tokens + token]);
      }
      const float peak = std::max(job.peaks[row], score);
      const float fade = std::exp(job.peaks[row] - peak);
      const float weight = std::exp(score - peak);
      job.peaks[row] = peak;
      job.totals[row] = job.totals[row] * fade + weight;
      for (int i = 0; i < job.head_size; ++i) {
        mix[i] = mix[i] * fade + weight * half_to_float(job.values[token * job.head_size + i]);
      }
    }
  }
}

float log_sum_exp(const float* in, int count) {
  const float peak = *std::max_element(in, in + count);
  const auto odds = [peak](float value) { return std::exp(value - peak); };
  return peak + static_cast<float>(std::log(std::transform_reduce(in, in + count, 0.0, std::plus(), odds)));
}

float sum(const float* in, size_t count) { return std::accumulate(in, in + count, 0.0F); }

}  // namespace

const Kernels& scalar_kernels() {
  static constexpr Kernels kernels{"scalar", multiply,  multiply,    nullptr,     normalise,   activate,
                                   sigmoid,  to_halves, widen_codes, attend_page, log_sum_exp, sum};
  return kernels;
}

}  // namespace sluice::cpu
