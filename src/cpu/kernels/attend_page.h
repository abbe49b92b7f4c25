// Attention over one page: two small matrix products around an online softmax.
#pragma once

#include "cpu/kernels/elementwise.h"
#include "cpu/kernels/float_block.h"

namespace sluice::cpu {

// Turns one query's scores into weights, and fades what it has gathered so far to the scale of the new peak.
template <class Isa>
SLUICE_INLINE void soften_row(const AttendPage& job, int row, int columns, float* scores) {
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  static constexpr int32_t counting[16]{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const int first = job.first[row];
  const int end = job.end[row];
  auto peaks = splat<Floats>(job.peaks[row]);
  for (int i = 0; i < columns; i += Isa::lanes) {
    auto score = load<Floats>(scores + i);
    if (first > i || end < i + Isa::lanes) {
      const Ints token = load<Ints>(counting) + i;
      score = (token >= first) & (token < end) ? score : splat<Floats>(no_score);
      store(scores + i, score);
    }
    peaks = larger(peaks, score);
  }
  const float peak = max_lanes(peaks);
  // A weight too small to matter becomes 0, since products that underflow are slow.
  const auto weigh = [peak](Floats score) __attribute__((always_inline)) {
    return (score - peak < -60.0F) | (score == no_score) ? Floats{} : exponential<Isa>(score - peak);
  };
  Floats totals{};
  for (int i = 0; i < columns; i += Isa::lanes) {
    const Floats weights = weigh(load<Floats>(scores + i));
    store(scores + i, weights);
    totals += weights;
  }
  if (peak != job.peaks[row]) {
    const Floats fade = weigh(splat<Floats>(job.peaks[row]));
    float* mix = job.mixes + row * job.head_size;
    for (int i = 0; i < job.head_size; i += Isa::lanes) {
      store(mix + i, load<Floats>(mix + i) * fade);
    }
    job.totals[row] *= fade[0];
    job.peaks[row] = peak;
  }
  job.totals[row] += sum_lanes(totals);
}

template <class Isa>
void attend_page(const AttendPage& job) {
  alignas(64) float scores[attention_rows][page_tokens];
  const float* weights[attention_rows];
  const int columns = (job.stored + 15) / 16 * 16;
  const auto* keys = reinterpret_cast<const Float16*>(job.keys);
  const auto* values = reinterpret_cast<const Float16*>(job.values);
  const auto* next = job.next != nullptr ? reinterpret_cast<const Float16*>(job.next) : keys;
  multiply_floats<Isa, Float16>({job.queries, keys, page_tokens, job.head_size, scores[0], page_tokens, false, next},
                                job.rows, columns);
  for (int row = 0; row < job.rows; ++row) {
    soften_row<Isa>(job, row, columns, scores[row]);
    weights[row] = scores[row];
  }
  multiply_floats<Isa, Float16>(
      {weights, values, job.head_size, job.stored, job.mixes, job.head_size, true, next + (values - keys)}, job.rows,
      job.head_size);
}

}  // namespace sluice::cpu
