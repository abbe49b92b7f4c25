// The vector kernels of the recurrent operations. Each lane is one channel, or one column of a head's state.
#pragma once

#include "cpu/kernels/elementwise.h"
#include "cpu/recurrent_kernels.h"

namespace sluice::cpu {

template <class Isa>
SLUICE_INLINE typename Isa::Floats silu_of(typename Isa::Floats x) {
  return x / (1.0F + exponential<Isa>(-x));
}

// The weights by tap, with zeros in place of the oldest taps that a shorter filter lacks, and then the bias.
struct alignas(64) Filters {
  float taps[tap_limit][convolved_channels];
  float bias[convolved_channels];

  SLUICE_INLINE explicit Filters(const ConvolveChannels& job) {
    const Convolve& op = job.op;
    const float* weights = op.weights + job.first_channel * op.taps;
    if (op.taps == tap_limit) {
      // With a constant stride, the compiler turns this into a few shuffles for each vector.
      for (int i = 0; i < job.channels; ++i) {
        for (int j = 0; j < tap_limit; ++j) {
          taps[j][i] = weights[i * tap_limit + j];
        }
      }
    } else {
      for (int j = 0, missing = tap_limit - op.taps; j < tap_limit; ++j) {
        for (int i = 0; i < job.channels; ++i) {
          taps[j][i] = j < missing ? 0 : weights[i * op.taps + j - missing];
        }
      }
    }
    for (int i = 0; i < job.channels; ++i) {
      bias[i] = op.bias == nullptr ? 0 : op.bias[job.first_channel + i];
    }
  }
};

template <class Isa>
void convolve_channels(const ConvolveChannels& job) {
  using Floats = typename Isa::Floats;
  // A row's share is too short, and the next too far away, for the processor to see a stream in them.
  constexpr int rows_ahead = 4;
  const Convolve op = job.op;
  const Filters filters(job);
  const int channels = job.channels;
  float* const history = job.history;
  for (int64_t row = job.rows.first, end = row + job.rows.count; row < end; ++row) {
    const int64_t ahead = row + rows_ahead < end ? row + rows_ahead : row;
    for (int i = 0, channel = job.first_channel; i < channels; i += Isa::lanes, channel += Isa::lanes) {
      __builtin_prefetch(op.in.data + ahead * op.in.stride + channel);
      __builtin_prefetch(op.out.data + ahead * op.out.width + channel, 1);
      auto x = load<Floats>(op.in.data + row * op.in.stride + channel);
      if (op.in_gate.data != nullptr) {
        x *= load<Floats>(op.in_gate.data + row * op.in_gate.stride + channel);
      }
      Floats sum = load<Floats>(filters.bias + i) + x * load<Floats>(filters.taps[tap_limit - 1] + i);
      for (int j = tap_limit - 2; j >= 0; --j) {
        const auto older = load<Floats>(history + j * channels + i);
        store(history + j * channels + i, x);
        sum += older * load<Floats>(filters.taps[j] + i);
        x = older;
      }
      if (op.applies_silu) {
        sum = silu_of<Isa>(sum);
      }
      if (op.out_gate.data != nullptr) {
        sum *= load<Floats>(op.out_gate.data + row * op.out_gate.stride + channel);
      }
      store(op.out.data + row * op.out.width + channel, sum);
    }
  }
}

template <class Isa>
void scale_to_length(const float* in, int count, float length, float* out) {
  using Floats = typename Isa::Floats;
  Floats squares{};
  for (int i = 0; i < count; i += Isa::lanes) {
    squares += load<Floats>(in + i) * load<Floats>(in + i);
  }
  const float factor = length / __builtin_sqrtf(sum_lanes(squares) + unit_length_epsilon);
  for (int i = 0; i < count; i += Isa::lanes) {
    store(out + i, load<Floats>(in + i) * factor);
  }
}

// A sum over the rows of a band, in four vectors so that no addition waits for the one before it.
template <class Isa>
struct BandSum {
  using Floats = typename Isa::Floats;
  static constexpr int row_vectors = band_columns / Isa::lanes;
  static constexpr int rows = 4 / row_vectors;

  Floats parts[4]{};

  SLUICE_INLINE Floats total(int vector) const {
    Floats sum = parts[vector];
    for (int row = 1; row < rows; ++row) {
      sum += parts[row * row_vectors + vector];
    }
    return sum;
  }
};

template <class Isa>
SLUICE_INLINE BandSum<Isa> read_band(const float* band, const float* key, int key_size) {
  using Sum = BandSum<Isa>;
  Sum sum;
  for (int row = 0; row < key_size; row += Sum::rows, band += 4 * Isa::lanes) {
    unroll<4>([&]<int i>() __attribute__((always_inline)) {
      sum.parts[i] += load<typename Isa::Floats>(band + i * Isa::lanes) * key[row + i / Sum::row_vectors];
    });
  }
  return sum;
}

// One pass over the band for each token: it decays, takes the token's write, answers its query, and for the delta rule
// recalls what the next token's key holds.
template <class Isa, ScanRule rule>
SLUICE_INLINE void scan_band(const ScanHead& job, int column) {
  using Floats = typename Isa::Floats;
  using Sum = BandSum<Isa>;
  constexpr bool recalls = rule == ScanRule::gated_delta;
  const ScanTile& tile = job.tile;
  const int key_size = job.key_size;
  float* const band = job.state + column * key_size;
  Sum recalled = recalls ? read_band<Isa>(band, tile.keys[0], key_size) : Sum{};
  for (int token = 0; token < job.tokens; ++token) {
    const float* values = job.values.data + token * job.values.stride + column;
    const float* query = tile.queries[token];
    const float* key = tile.keys[token];
    const float* next_key = tile.keys[token + 1 < job.tokens ? token + 1 : token];
    const float decay = tile.decays[token];
    Floats written[Sum::row_vectors];
    for (int i = 0; i < Sum::row_vectors; ++i) {
      const auto value = load<Floats>(values + i * Isa::lanes);
      written[i] = tile.strengths[token] * (recalls ? value - decay * recalled.total(i) : value);
    }
    // The next band's, or the next head's.
    __builtin_prefetch(values + band_columns);
    Sum answer;
    recalled = {};
    float* at = band;
    for (int first = 0; first < key_size; first += Sum::rows, at += 4 * Isa::lanes) {
      unroll<4>([&]<int i>() __attribute__((always_inline)) {
        const int row = first + i / Sum::row_vectors;
        const Floats state = load<Floats>(at + i * Isa::lanes) * decay + written[i % Sum::row_vectors] * key[row];
        answer.parts[i] += state * query[row];
        if constexpr (recalls) {
          recalled.parts[i] += state * next_key[row];
        }
        store(at + i * Isa::lanes, state);
      });
    }
    for (int i = 0; i < Sum::row_vectors; ++i) {
      store(job.out + token * job.out_stride + column + i * Isa::lanes,
            answer.total(i) + job.skip * load<Floats>(values + i * Isa::lanes));
    }
  }
}

template <class Isa, ScanRule rule>
void scan_head(const ScanHead& job) {
  for (int column = 0; column < job.value_size; column += band_columns) {
    scan_band<Isa, rule>(job, column);
  }
}

template <class Isa>
void gate_by_silu(float* values, const float* gates, int count) {
  using Floats = typename Isa::Floats;
  for (int i = 0; i < count; i += Isa::lanes) {
    store(values + i, load<Floats>(values + i) * silu_of<Isa>(load<Floats>(gates + i)));
  }
}

template <class Isa>
consteval RecurrentKernels recurrent_kernel_table() {
  return {convolve_channels<Isa>, scale_to_length<Isa>, scan_head<Isa, ScanRule::gated_delta>,
          scan_head<Isa, ScanRule::mamba2>, gate_by_silu<Isa>};
}

}  // namespace sluice::cpu
