// Matrix times a few vectors, straight from the stored rows. Memory sets the pace, so the work is to keep it flowing.
#pragma once

#include <new>
#include <type_traits>
#include <utility>

#include "cpu/kernels/row_sums.h"
#include "cpu/kernels/unpackers.h"

namespace sluice::cpu {

// The processor's own prefetcher stops at each 4 KiB page and falls behind a loop that also computes.
inline constexpr int prefetch_distance_bytes = 3072;

template <int bytes>
SLUICE_INLINE void prefetch_ahead(const void* position) {
  for (int offset = 0; offset < bytes; offset += 64) {
    __builtin_prefetch(static_cast<const std::byte*>(position) + prefetch_distance_bytes + offset);
  }
}

// Adds one strip's products to two running sums, so that neither waits long for its last addition.
template <class Isa, class Unpacker>
SLUICE_INLINE void add_strip(const Unpacker& weights, const Strip& x, F32x8 (&sums)[2]) {
  constexpr bool has_offsets = !HasSigns<Unpacker> && Unpacker::max_code != signed_codes;
  unroll<2>([&]<int half>() __attribute__((always_inline)) {
    constexpr int g = 4 * half;
    U8x32 codes[4];
    U8x32 activations[4];
    unroll<4>([&]<int i>() __attribute__((always_inline)) {
      codes[i] = weights.template codes<g + i>();
      activations[i] = load<U8x32>(x.codes + (g + i) * group_size);
      if constexpr (HasSigns<Unpacker>) {
        activations[i] = Isa::negate_where(activations[i], weights.signs(g + i));
      }
    });
    const F32x8 dots = Isa::to_floats(bits_as<U32x8>(Isa::template dot_four<Unpacker::max_code>(codes, activations)));
    // The factors go into the order of the dot products: the first 16 codes of each group, then the other 16.
    if constexpr (Unpacker::group_weights == 32) {
      const F32x8 factors = weights.scales[0] * load<F32x8>(x.scales);
      sums[half] += dots * __builtin_shufflevector(factors, factors, g, g + 1, g + 2, g + 3, g, g + 1, g + 2, g + 3);
    } else {
      if constexpr (has_offsets) {
        sums[half] += weights.offsets[half] * load<F32x8>(x.sums_of_16 + 8 * half);
      }
      sums[half] += dots * (weights.scales[half] * Isa::load_twice(x.scales + g));
    }
  });
  if constexpr (has_offsets && Unpacker::group_weights == 32) {
    sums[0] += weights.offsets[0] * load<F32x8>(x.sums_of_32);
  }
}

template <class Isa, class Unpacker>
[[gnu::noinline]] void multiply_code_rows(const Multiply& job, const Strip* input, float* out) {
  const uint64_t row_bytes = job.shape.row_bytes();
  const int strips = job.shape.columns / strip_size;
  const uint64_t tail_bytes = row_bytes - uint64_t{Unpacker::bytes} * strips;
  const std::byte* stored = job.weights;
  const int rows = job.shape.rows;
  RowSums<F32x8> row_sums;
  for (int row = 0; row < rows; ++row) {
    F32x8 sums[2]{};
    for (int strip = 0; strip < strips; ++strip, stored += Unpacker::bytes) {
      prefetch_ahead<Unpacker::bytes>(stored);
      add_strip<Isa>(Unpacker(stored), input[strip], sums);
    }
    if (Unpacker::blocks_in_strip > 1 && tail_bytes > 0) {
      PaddedStrip<Unpacker> tail;
      prefetch_ahead<Unpacker::bytes>(stored);
      add_strip<Isa>(Unpacker(tail.view(stored, tail_bytes)), input[strips], sums);
      stored += tail_bytes;
    }
    row_sums.add(row, rows, sums[0] + sums[1], out);
  }
}

// The look-ups in a grid cannot start until their indices have gone through memory, and the processor does not look far
// enough ahead to hide that. So each block is unpacked while the one before it is multiplied.
template <class Isa, class Unpacker>
[[gnu::noinline]] void multiply_grid_rows(const Multiply& job, const Strip* input, float* out) {
  const int strips = job.shape.columns / strip_size;
  const std::byte* stored = job.weights;
  const std::byte* last = stored + job.shape.bytes() - Unpacker::bytes;
  Unpacker unpacked[2]{Unpacker(stored), Unpacker(stored)};
  Unpacker* current = unpacked;
  Unpacker* next = unpacked + 1;
  for (int row = 0; row < job.shape.rows; ++row) {
    F32x8 sums[2]{};
    for (int strip = 0; strip < strips; ++strip, std::swap(current, next)) {
      prefetch_ahead<Unpacker::bytes>(stored);
      stored += stored < last ? Unpacker::bytes : 0;
      new (next) Unpacker(stored);
      add_strip<Isa>(*current, input[strip], sums);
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

// E4M3 has more range than a byte, so its rows are multiplied as floats.
template <class Isa>
void multiply_fp8_rows(const Multiply& job, const float* input, float* out) {
  using Floats = typename Isa::Floats;
  constexpr int chains = 4;
  const auto* block = reinterpret_cast<const BlockFp8*>(job.weights);
  for (int row = 0; row < job.shape.rows; ++row) {
    Floats total{};
    for (int column = 0; column < job.shape.columns; column += fp8_weights, ++block) {
      prefetch_ahead<sizeof(BlockFp8)>(block);
      Floats sums[chains]{};
      unroll<fp8_weights / Isa::lanes>([&]<int i>() __attribute__((always_inline)) {
        sums[i % chains] += load_floats<Isa, Floats>(reinterpret_cast<const E4m3*>(block->codes) + i * Isa::lanes) *
                            load<Floats>(input + column + i * Isa::lanes);
      });
      total += ((sums[0] + sums[1]) + (sums[2] + sums[3])) * block->scale;
    }
    out[row] = sum_lanes(total) * e4m3_factor;
  }
}

template <class Isa>
void multiply_rows(const Multiply& job) {
  // The rows of one job fit the cache, so only the first token waits for memory.
  for (int token = 0; token < job.tokens; ++token) {
    const Input& input = job.inputs[token];
    float* out = job.out + token * job.out_stride;
    const auto on_floats = [&]<class Number>() {
      if constexpr (std::is_same_v<Number, E4m3>) {
        multiply_fp8_rows<Isa>(job, input.values, out);
      } else {
        multiply_float_rows<Isa, Number>(job, input.values, out);
      }
    };
    const auto on_codes = [&]<class Unpacker>() {
      if constexpr (std::is_base_of_v<GridBlock, Unpacker>) {
        multiply_grid_rows<Isa, Unpacker>(job, input.strips, out);
      } else {
        multiply_code_rows<Isa, Unpacker>(job, input.strips, out);
      }
    };
    for_type<Isa>(job.shape.type, on_floats, on_codes);
  }
}

}  // namespace sluice::cpu
