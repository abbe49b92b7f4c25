#include "cpu/streams.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace sluice::cpu {
namespace {

constexpr int stream_columns = 512;

using StreamWeights = std::array<float, stream_limit>;
using Square = std::array<StreamWeights, stream_limit>;

float stream_gate(float x) { return 1 / (1 + std::exp(-x)); }

// Calls body(token, first column, columns).
template <class Body>
void for_each_stream_piece(Workspace& work, const Rows& residual, const Body& body) {
  const int pieces = ceil_div(residual.width, stream_columns);
  work.pool.for_each(residual.count * pieces, [&](int task, int /*thread*/) {
    const int first = task % pieces * stream_columns;
    body(task / pieces, first, std::min(stream_columns, residual.width - first));
  });
}

void add_stream(float* __restrict sums, float factor, const float* values, int count) {
  for (int i = 0; i < count; ++i) {
    sums[i] += factor * values[i];
  }
}

float stream_logit(const OpenStreams& op, int token, int group, int index) {
  const int at = group * (op.streams.width / op.residual.width) + index;
  return row_of(op.logits, token)[at] * op.scales[group] + op.bias[at];
}

// Divides each line of `keeps` by its sum: those over new streams, or those over old ones.
void balance(Square& keeps, int count, bool over_new, float epsilon) {
  for (int line = 0; line < count; ++line) {
    const auto entry = [&](int i) -> float& { return over_new ? keeps[line][i] : keeps[i][line]; };
    float sum = epsilon;
    for (int i = 0; i < count; ++i) {
      sum += entry(i);
    }
    for (int i = 0; i < count; ++i) {
      entry(i) /= sum;
    }
  }
}

Square find_keeps(const OpenStreams& op, int token, int count) {
  Square keeps{};
  for (int from = 0; from < count; ++from) {
    const std::span<float> line = std::span(keeps[from]).first(count);
    for (int to = 0; to < count; ++to) {
      line[to] = stream_logit(op, token, 2, from * count + to);
    }
    std::ranges::transform(line, line.begin(), [peak = std::ranges::max(line)](float x) { return std::exp(x - peak); });
  }
  balance(keeps, count, true, 0);
  for (StreamWeights& line : keeps) {
    std::ranges::transform(line, line.begin(), [&](float x) { return x + op.epsilon; });
  }
  balance(keeps, count, false, op.epsilon);
  for (int round = 1; round < op.rounds; ++round) {
    balance(keeps, count, true, op.epsilon);
    balance(keeps, count, false, op.epsilon);
  }
  return keeps;
}

void write_shares(const OpenStreams& op, int token, int count, const StreamWeights& reads) {
  const Square keeps = find_keeps(op, token, count);
  float* shares = op.shares + int64_t{token} * stream_share_floats;
  for (int to = 0; to < count; ++to) {
    const float write = 2 * stream_gate(stream_logit(op, token, 1, to));
    shares[residual_shares_start + to] = write;
    for (int from = 0; from < count; ++from) {
      shares[to * stream_limit + from] = keeps[from][to] - write * reads[from];
    }
  }
}

}  // namespace

void open_streams(Workspace& work, const OpenStreams& op) {
  const int width = op.residual.width;
  const int count = op.streams.width / width;
  for_each_stream_piece(work, op.residual, [&](int token, int first, int columns) {
    StreamWeights reads{};
    float* residual = row_of(op.residual, token) + first;
    std::fill_n(residual, columns, 0.0F);
    for (int from = 0; from < count; ++from) {
      reads[from] = stream_gate(stream_logit(op, token, 0, from)) + op.epsilon;
      add_stream(residual, reads[from], row_of(op.streams, token) + from * width + first, columns);
    }
    if (first == 0 && op.shares != nullptr) {
      write_shares(op, token, count, reads);
    }
  });
}

void close_streams(Workspace& work, const CloseStreams& op) {
  const int width = op.residual.width;
  const int count = op.streams.width / width;
  for_each_stream_piece(work, op.residual, [&](int token, int first, int columns) {
    const float* residual = row_of(op.residual, token) + first;
    float* streams = row_of(op.streams, token) + first;
    std::array<std::array<float, stream_columns>, stream_limit> mixes{};
    for (int to = 0; op.shares != nullptr && to < count; ++to) {
      const float* shares = op.shares + int64_t{token} * stream_share_floats;
      add_stream(mixes[to].data(), shares[residual_shares_start + to], residual, columns);
      for (int from = 0; from < count; ++from) {
        add_stream(mixes[to].data(), shares[to * stream_limit + from], streams + from * width, columns);
      }
    }
    for (int to = 0; to < count; ++to) {
      std::copy_n(op.shares != nullptr ? mixes[to].data() : residual, columns, streams + to * width);
    }
  });
}

}  // namespace sluice::cpu
