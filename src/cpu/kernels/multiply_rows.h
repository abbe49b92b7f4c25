// Matrix times a few vectors, straight from the stored rows. Memory sets the pace, so the work is to keep it flowing.
#pragma once

#include "cpu/kernels/unpackers.h"

namespace sluice::cpu {

// The processor's own prefetcher stops at each 4 KiB page and falls behind a loop that also computes.
inline constexpr int prefetch_distance_bytes = 2048;

template <int bytes>
SLUICE_INLINE void prefetch_ahead(const void* position) {
  for (int offset = 0; offset < bytes; offset += 64) {
    __builtin_prefetch(static_cast<const std::byte*>(position) + prefetch_distance_bytes + offset);
  }
}

// Adds one strip's products to two running sums, so that neither waits long for its last addition.
template <class Isa, class Unpacker>
SLUICE_INLINE void add_strip(const Unpacker& weights, const Strip& x, F32x8 (&sums)[2]) {
  unroll<2>([&]<int half>() __attribute__((always_inline)) {
    U8x32 codes[4];
    unroll<4>([&]<int i>() __attribute__((always_inline)) { codes[i] = weights.template codes<4 * half + i>(); });
    const I32x8 dots = Isa::template dot_four<Unpacker::max_code>(codes, x.codes + 4 * half * group_size);
    // The factors go into the order of the dot products: the first 16 codes of each group, then the other 16.
    constexpr int g = 4 * half;
    if constexpr (Unpacker::group_weights == 32) {
      const F32x8 factors = weights.scales[0] * load<F32x8>(x.scales);
      sums[half] += __builtin_convertvector(dots, F32x8) *
                    __builtin_shufflevector(factors, factors, g, g + 1, g + 2, g + 3, g, g + 1, g + 2, g + 3);
    } else {
      const F32x8& scales = weights.scales[half];
      const auto four = load<F32x4>(x.scales + g);
      sums[half] += weights.offsets[half] * load<F32x8>(x.sums_of_16 + 8 * half);
      sums[half] +=
          __builtin_convertvector(dots, F32x8) * (__builtin_shufflevector(scales, scales, 0, 2, 4, 6, 1, 3, 5, 7) *
                                                  __builtin_shufflevector(four, four, 0, 1, 2, 3, 0, 1, 2, 3));
    }
  });
  if constexpr (Unpacker::group_weights == 32) {
    sums[0] += weights.offsets[0] * load<F32x8>(x.sums_of_32);
  }
}

template <class Isa, class Unpacker>
[[gnu::noinline]] void multiply_code_rows(const Multiply& job, const Strip* input, float* out) {
  const uint64_t row_bytes = job.shape.row_bytes();
  const int strips = job.shape.columns / strip_size;
  const uint64_t tail_bytes = row_bytes - uint64_t{Unpacker::bytes} * strips;
  const std::byte* stored = job.weights;
  for (int row = 0; row < job.shape.rows; ++row) {
    F32x8 sums[2]{};
    for (int strip = 0; strip < strips; ++strip, stored += Unpacker::bytes) {
      prefetch_ahead<Unpacker::bytes>(stored);
      add_strip<Isa>(Unpacker(stored), input[strip], sums);
    }
    if (tail_bytes > 0) {
      PaddedStrip<Unpacker> tail;
      prefetch_ahead<Unpacker::bytes>(stored);
      add_strip<Isa>(Unpacker(tail.view(stored, tail_bytes)), input[strips], sums);
      stored += tail_bytes;
    }
    out[row] = sum_lanes(sums[0] + sums[1]);
  }
}

template <class Isa, class Number>
void multiply_float_rows(const Multiply& job, const float* input, float* out) {
  using Floats = typename Isa::Floats;
  constexpr int chains = 4;
  const int columns = job.shape.columns;
  const auto* stored = reinterpret_cast<const Number*>(job.weights);
  for (int row = 0; row < job.shape.rows; ++row, stored += columns) {
    Floats sums[chains]{};
    int column = 0;
    for (; column + chains * Isa::lanes <= columns; column += chains * Isa::lanes) {
      prefetch_ahead<chains * Isa::lanes * sizeof(Number)>(stored + column);
      for (int chain = 0; chain < chains; ++chain) {
        const int at = column + chain * Isa::lanes;
        sums[chain] += load_floats<Isa, Floats>(stored + at) * load<Floats>(input + at);
      }
    }
    for (; column < columns; column += Isa::lanes) {
      sums[0] += load_floats<Isa, Floats>(stored + column) * load<Floats>(input + column);
    }
    out[row] = sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
}

template <class Isa>
void multiply_rows(const Multiply& job) {
  // The rows of one job fit the cache, so only the first token waits for memory.
  for (int token = 0; token < job.tokens; ++token) {
    const Input& input = job.inputs[token];
    float* out = job.out + token * job.out_stride;
    for_type<Isa>(
        job.shape.type, [&]<class Number>() { multiply_float_rows<Isa, Number>(job, input.values, out); },
        [&]<class Unpacker>() { multiply_code_rows<Isa, Unpacker>(job, input.strips, out); });
  }
}

}  // namespace sluice::cpu
