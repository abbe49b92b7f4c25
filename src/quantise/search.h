// Chooses the factors and codes of quantised blocks. Weights must be finite, and within half precision's range.
//
// A format can store only a few factors near the ones that just span a group, and which of them is best is largely
// luck: how near the weights happen to fall to its grid. So the search tries those factors themselves, as they will be
// stored, and keeps the best. Nothing is rounded after it has been judged.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "format/blocks.h"

namespace sluice {

inline constexpr int span_weights = 256;

// Up to `span_weights` weights: one block of a K format, or eight of 32.
using WeightSpan = std::span<const float>;
using Codes = std::array<uint8_t, span_weights>;

// weight = scale * group scale * code - minimum * group minimum
struct GroupedFit {
  Half scale = 0;
  Half minimum = 0;
  std::array<int, 16> group_scales{};
  std::array<int, 8> group_minimums{};
  Codes codes;
};

// Q4_K and Q5_K: eight groups, whose factors have six bits.
GroupedFit fit_groups_with_minimums(WeightSpan weights, int code_bits);
// Q6_K: sixteen groups, whose scales are signed bytes and whose codes count from -32.
GroupedFit fit_centred_groups(WeightSpan weights);

// For blocks of 32, each with factors of its own.
struct BlocksFit {
  std::array<Half, 8> scales{};
  std::array<Half, 8> minimums{};
  Codes codes;
};

// Q8_0: weight = scale * (code - 127). At eight bits a search gains nothing that shows.
BlocksFit fit_byte_blocks(WeightSpan weights);
// Q5_0: weight = scale * (code - 16)
BlocksFit fit_centred_blocks(WeightSpan weights);
// Q5_1: weight = scale * code + minimum
BlocksFit fit_blocks_with_minimums(WeightSpan weights);

}  // namespace sluice
