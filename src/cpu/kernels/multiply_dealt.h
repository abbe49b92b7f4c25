// Matrix times a few vectors for the commonest formats, with no sum across lanes until a row ends.
//
// A strip's weights are dealt to the lanes so that all in one lane share a scale. Dot products then pile up in place,
// and one multiplication scales the whole strip. The activations are dealt in the same way, once for a job, and the
// weights once for several tokens. A token's result does not depend on the others.
//
// How to deal depends on the instruction set as much as on the format. A `Dealt` is made from a stored strip, and has:
//   type, bytes             its format, and the size of a strip
//   Input, deal             a token's strip, as it wants it
//   Floats, add_to          adds the strip's products with an Input to the lanes of two running sums
//   most_tokens             that share one pass; least_tiled_tokens: from how many on a tile is faster
//   prefetches_pages        whether this processor gains by prefetch_four_pages
#pragma once

#include "cpu/kernels/float_block.h"
#include "cpu/kernels/multiply_rows.h"

namespace sluice::cpu {

// While 16 KiB are read in order, this asks for the next 16 KiB as four streams, one in each page. The processor's own
// prefetcher follows each page apart, so more reads are in flight. That pays on a Xeon, and loses on Zen 3 and 4.
template <int bytes>
SLUICE_INLINE void prefetch_four_pages(const std::byte* position) {
  constexpr int page_bytes = 4096;
  static_assert(bytes / 4 <= 64, "each stream would skip lines");
  const uintptr_t within = reinterpret_cast<uintptr_t>(position) % (4 * page_bytes);
  for (int page = 4; page < 8; ++page) {
    __builtin_prefetch(position - within + page * page_bytes + within / 4);
  }
}

// `inputs` is [strips, tokens].
template <class Dealt, int tokens>
[[gnu::noinline]] void multiply_dealt_block(const Multiply& job, const typename Dealt::Input* inputs, float* out) {
  using Floats = typename Dealt::Floats;
  const auto* end = inputs + job.shape.columns / strip_size * tokens;
  const std::byte* stored = job.weights;
  const int rows = job.shape.rows;
  const bool by_pages = Dealt::prefetches_pages();
  RowSums<Floats> row_sums[tokens];
  for (int row = 0; row < rows; ++row) {
    Floats sums[tokens][2]{};
    for (const auto* x = inputs; x < end; x += tokens, stored += Dealt::bytes) {
      if (by_pages) {
        prefetch_four_pages<Dealt::bytes>(stored);
      } else {
        prefetch_ahead<Dealt::bytes>(stored);
      }
      const Dealt weights(stored);
      unroll<tokens>([&]<int t>() __attribute__((always_inline)) { weights.add_to(sums[t], x[t]); });
    }
    unroll<tokens>([&]<int t>() __attribute__((always_inline)) {
      row_sums[t].add(row, rows, sums[t][0] + sums[t][1], out + t * job.out_stride);
    });
  }
}

// False for another format, or for rows so long that the scratch cannot hold one token.
template <class Dealt>
bool multiply_dealt(const Multiply& job) {
  auto* inputs = reinterpret_cast<typename Dealt::Input*>(job.tile);
  constexpr int room = tile_bytes / sizeof *inputs;
  const int strips = job.shape.columns / strip_size;
  if (job.shape.type != Dealt::type || strips > room) {
    return false;
  }
  const int step = strips * Dealt::most_tokens <= room ? Dealt::most_tokens : room / strips;
  for (int first = 0; first < job.tokens; first += step) {
    const int count = job.tokens - first < step ? job.tokens - first : step;
    for (int token = 0; token < count; ++token) {
      for (int strip = 0; strip < strips; ++strip) {
        Dealt::deal(job.inputs[first + token].strips[strip], inputs[strip * count + token]);
      }
    }
    in_blocks<Dealt::most_tokens>(first, count, [&]<int tokens>(int token) {
      multiply_dealt_block<Dealt, tokens>(job, inputs, job.out + token * job.out_stride);
    });
  }
  return true;
}

// Q4_K and Q5_K keep a 6-bit scale and minimum for each group in their first 16 bytes, in up to two pieces. A pair of
// bytes is picked from `sources` and masked; times `factors`, they add up to 16 times the field.
struct FieldPieces {
  uint32_t sources;
  uint32_t masks;
  uint32_t factors;
};

constexpr FieldPieces pieces_of(int group, bool minimum) {
  const uint32_t own = (minimum ? 8 : 4) + group % 4;
  if (group < 4) {
    return {own, 63, 16};
  }
  return {own << 8 | (8 + group), minimum ? 0xC0F0U : 0xC00FU, minimum ? 0x0401U : 0x0410U};
}

}  // namespace sluice::cpu
