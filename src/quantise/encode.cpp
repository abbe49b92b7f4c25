#include "quantise/encode.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "format/dequantise.h"
#include "quantise/search.h"

namespace sluice {
namespace {

constexpr float largest_half = 65504;

// Byte i takes the low four bits of low[i] and high[i].
void pack_nibbles(const uint8_t* low, const uint8_t* high, int count, uint8_t* bytes) {
  for (int i = 0; i < count; ++i) {
    bytes[i] = (low[i] & 15) | high[i] << 4;
  }
}

uint32_t fifth_bits_of(const uint8_t* codes) {
  uint32_t bits = 0;
  for (int i = 0; i < 32; ++i) {
    bits |= static_cast<uint32_t>(codes[i] >> 4) << i;
  }
  return bits;
}

void encode_span(WeightSpan weights, BlockQ8* blocks) {
  const BlocksFit fit = fit_byte_blocks(weights);
  for (size_t index = 0; index < weights.size() / 32; ++index) {
    blocks[index].scale = fit.scales[index];
    for (int i = 0; i < 32; ++i) {
      blocks[index].codes[i] = static_cast<int8_t>(fit.codes[index * 32 + i] - 127);
    }
  }
}

template <class Block>
void pack_five_bits(const BlocksFit& fit, size_t index, Block& block) {
  const uint8_t* codes = &fit.codes[index * 32];
  block.scale = fit.scales[index];
  block.fifth_bits = fifth_bits_of(codes);
  pack_nibbles(codes, codes + 16, 16, block.nibbles);
}

void encode_span(WeightSpan weights, BlockQ5* blocks) {
  const BlocksFit fit = fit_centred_blocks(weights);
  for (size_t index = 0; index < weights.size() / 32; ++index) {
    pack_five_bits(fit, index, blocks[index]);
  }
}

void encode_span(WeightSpan weights, BlockQ5Offset* blocks) {
  const BlocksFit fit = fit_blocks_with_minimums(weights);
  for (size_t index = 0; index < weights.size() / 32; ++index) {
    pack_five_bits(fit, index, blocks[index]);
    blocks[index].offset = fit.minimums[index];
  }
}

// All that Q4_K and Q5_K have in common.
template <class Block>
void pack_groups(const GroupedFit& fit, Block& block) {
  block.scale = fit.scale;
  block.minimum = fit.minimum;
  for (int group = 0; group < 4; ++group) {
    const int late_scale = fit.group_scales[group + 4];
    const int late_minimum = fit.group_minimums[group + 4];
    block.groups[group] = fit.group_scales[group] | late_scale >> 4 << 6;
    block.groups[group + 4] = fit.group_minimums[group] | late_minimum >> 4 << 6;
    block.groups[group + 8] = (late_scale & 15) | (late_minimum & 15) << 4;
  }
  for (int pair = 0; pair < 4; ++pair) {
    pack_nibbles(&fit.codes[pair * 64], &fit.codes[pair * 64 + 32], 32, &block.nibbles[pair * 32]);
  }
}

void encode_span(WeightSpan weights, BlockQ4K* block) { pack_groups(fit_groups_with_minimums(weights, 4), *block); }

void encode_span(WeightSpan weights, BlockQ5K* block) {
  const GroupedFit fit = fit_groups_with_minimums(weights, 5);
  pack_groups(fit, *block);
  for (int i = 0; i < 32; ++i) {
    int bits = 0;
    for (int group = 0; group < 8; ++group) {
      bits |= fit.codes[group * 32 + i] >> 4 << group;
    }
    block->fifth_bits[i] = bits;
  }
}

void encode_span(WeightSpan weights, BlockQ6K* block) {
  const GroupedFit fit = fit_centred_groups(weights);
  block->scale = fit.scale;
  std::ranges::copy(fit.group_scales, block->group_scales);
  for (int half = 0; half < 2; ++half) {
    const uint8_t* codes = &fit.codes[half * 128];
    pack_nibbles(codes, codes + 64, 64, &block->nibbles[half * 64]);
    for (int i = 0; i < 32; ++i) {
      int bits = 0;
      for (int run = 0; run < 4; ++run) {
        bits |= codes[run * 32 + i] >> 4 << (2 * run);
      }
      block->top_bits[half * 32 + i] = bits;
    }
  }
}

template <class Block>
void encode_blocks(TensorType type, std::span<const float> weights, std::byte* blocks) {
  for (size_t first = 0; first < weights.size(); first += span_weights) {
    encode_span(weights.subspan(first, std::min<size_t>(span_weights, weights.size() - first)),
                reinterpret_cast<Block*>(blocks) + first / layout_of(type).block_weights);
  }
}

void encode_halves(std::span<const float> weights, std::byte* halves) {
  for (size_t i = 0; i < weights.size(); ++i) {
    const Half half = float_to_half(weights[i]);
    std::memcpy(halves + i * sizeof half, &half, sizeof half);
  }
}

}  // namespace

bool is_encodable(std::span<const float> weights) {
  // Counted, as a loop that can end early is not vectorised.
  size_t within_range = 0;
  for (const float weight : weights) {
    within_range += std::fabs(weight) <= largest_half ? 1 : 0;
  }
  return within_range == weights.size();
}

void recast_int4(std::span<std::byte> blocks) {
  static_assert(sizeof(BlockInt4) == sizeof(BlockQ4));
  for (BlockInt4& block : std::span(reinterpret_cast<BlockInt4*>(blocks.data()), blocks.size() / sizeof(BlockInt4))) {
    block.scale = float_to_half(std::bit_cast<float>(uint32_t{block.scale} << 16));
  }
}

void encode(TensorType type, std::span<const float> weights, std::byte* blocks) {
  switch (type) {
    case TensorType::f32:
      std::memcpy(blocks, weights.data(), weights.size_bytes());
      return;
    case TensorType::f16:
      return encode_halves(weights, blocks);
    case TensorType::q8_0:
      return encode_blocks<BlockQ8>(type, weights, blocks);
    case TensorType::q5_0:
      return encode_blocks<BlockQ5>(type, weights, blocks);
    case TensorType::q5_1:
      return encode_blocks<BlockQ5Offset>(type, weights, blocks);
    case TensorType::q4_k:
      return encode_blocks<BlockQ4K>(type, weights, blocks);
    case TensorType::q5_k:
      return encode_blocks<BlockQ5K>(type, weights, blocks);
    case TensorType::q6_k:
      return encode_blocks<BlockQ6K>(type, weights, blocks);
    default:
      fail("Sluice cannot write {}. Choose another type.", layout_of(type).name);
  }
}

}  // namespace sluice
