#include "cpu/blend.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/sizes.h"

namespace sluice::cpu {
namespace {

// A row goes through in pieces on the stack, so that the output may be any of the inputs.
constexpr int piece_size = 256;
using Piece = std::array<float, piece_size>;

void apply_gates(const Kernels& kernels, const Blend& op, int row, int first, int count, Piece& values) {
  if (op.gates.data == nullptr) {
    return;
  }
  Piece gates{};
  if (op.gates.width == 1) {
    gates.fill(op.gates.data[row]);
  } else {
    std::copy_n(row_of(op.gates, row) + first, count, gates.begin());
  }
  if (op.gating == Gating::silu) {
    kernels.activate({}, gates.data(), values.data(), round_up(count, width_multiple));
    values = gates;
    return;
  }
  if (op.gating == Gating::sigmoid) {
    kernels.sigmoid(gates.data(), round_up(count, width_multiple));
  }
  std::ranges::transform(values, gates, values.begin(), std::multiplies());
}

// What the norm takes.
Piece read_piece(const Kernels& kernels, const Blend& op, int row, int first, int count) {
  Piece values{};
  if (op.in.data != nullptr) {
    std::copy_n(row_of(op.in, row) + first, count, values.begin());
  }
  if (op.gates_first) {
    apply_gates(kernels, op, row, first, count, values);
  }
  return values;
}

float norm_factor(const Kernels& kernels, const Blend& op, int row, int first, int end) {
  std::array<float, width_multiple> squares{};
  for (int at = first; at < end; at += piece_size) {
    const Piece values = read_piece(kernels, op, row, at, std::min(piece_size, end - at));
    for (int i = 0; i < piece_size; i += width_multiple) {
      for (int lane = 0; lane < width_multiple; ++lane) {
        squares[lane] += values[i + lane] * values[i + lane];
      }
    }
  }
  float sum = 0;
  for (const float square : squares) {
    sum += square;
  }
  return 1 / std::sqrt(sum / static_cast<float>(end - first) + op.norm.epsilon);
}

// cap * tanh(x / cap) = cap * (2 * sigmoid(2x / cap) - 1)
void soften(const Kernels& kernels, float cap, Piece& values) {
  std::ranges::transform(values, values.begin(), [factor = 2 / cap](float x) { return x * factor; });
  kernels.sigmoid(values.data(), piece_size);
  std::ranges::transform(values, values.begin(), [cap](float x) { return cap * (2 * x - 1); });
}

void blend_run(const Kernels& kernels, const Blend& op, int row, int first, int end) {
  const float factor = op.norm.weight != nullptr ? norm_factor(kernels, op, row, first, end) : 1;
  for (int at = first; at < end; at += piece_size) {
    const int count = std::min(piece_size, end - at);
    Piece values = read_piece(kernels, op, row, at, count);
    if (op.norm.weight != nullptr) {
      const float* weights = op.norm.weight + at % op.norm.width;
      for (int i = 0; i < count; ++i) {
        values[i] *= factor * weights[i];
      }
    }
    if (!op.gates_first) {
      apply_gates(kernels, op, row, at, count, values);
    }
    const float* addend = op.addend.data != nullptr ? row_of(op.addend, row) + at : nullptr;
    for (int i = 0; i < count; ++i) {
      values[i] = op.scale * (addend != nullptr ? addend[i] + values[i] : values[i]);
    }
    if (op.cap != 0) {
      soften(kernels, op.cap, values);
    }
    std::copy_n(values.begin(), count, row_of(op.out, row) + at);
  }
}

}  // namespace

void blend(Workspace& work, const Blend& op) {
  const int width = op.out.width;
  const int run = op.norm.weight == nullptr ? width : op.norm_group > 0 ? op.norm_group : op.norm.width;
  work.for_each_row(op.out.count, [&](int row) {
    for (int first = 0; first < width; first += run) {
      blend_run(work.kernels, op, row, first, first + run);
    }
  });
}

}  // namespace sluice::cpu
