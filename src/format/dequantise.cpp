#include "format/dequantise.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "format/codebooks.h"

namespace sluice {
namespace {

struct GroupFactors {
  int scale;
  int minimum;
};

// Groups 0 to 3 own the low six bits of bytes 0 to 7. Groups 4 to 7 own a nibble each of bytes 8 to 11, topped by the
// two bits that the first four left over.
GroupFactors group_factors(const uint8_t* packed, int group) {
  if (group < 4) {
    return {packed[group] & 63, packed[group + 4] & 63};
  }
  return {(packed[group + 4] & 15) | (packed[group - 4] >> 6 << 4),
          (packed[group + 4] >> 4) | (packed[group] >> 6 << 4)};
}

int nibble(uint8_t byte, int which) { return (byte >> (4 * which)) & 15; }

// The index-th field of `bits` bits, counted from the lowest bit of the first byte. None crosses a byte.
int field(const uint8_t* bytes, int bits, int index) {
  return (bytes[index * bits / 8] >> (index * bits % 8)) & ((1 << bits) - 1);
}

int bits_of(uint32_t word, int from, int count) { return static_cast<int>(word >> from) & ((1 << count) - 1); }

// Each 16 bytes hold 32 codes, the first 16 in the low nibbles.
int four_bit_code(const uint8_t* nibbles, int i) { return nibble(nibbles[i / 32 * 16 + i % 16], i % 32 / 16); }

template <class Block>
int five_bit_code(const Block& block, int i) {
  return four_bit_code(block.nibbles, i) | bits_of(block.fifth_bits, i, 1) << 4;
}

// Each 32 bytes hold four runs of 32 codes, the first in the lowest two bits.
int two_bit_code(const uint8_t* bit_pairs, int i) {
  return bits_of(bit_pairs[i / 128 * 32 + i % 32], i % 128 / 32 * 2, 2);
}

float bfloat_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

float weight_at(const BlockQ8& block, int i) { return half_to_float(block.scale) * block.codes[i]; }

float weight_at(const BlockQ4& block, int i) {
  return half_to_float(block.scale) * (four_bit_code(block.nibbles, i) - 8);
}

float weight_at(const BlockQ5& block, int i) { return half_to_float(block.scale) * (five_bit_code(block, i) - 16); }

float weight_at(const BlockQ4Offset& block, int i) {
  return half_to_float(block.scale) * four_bit_code(block.nibbles, i) + half_to_float(block.offset);
}

float weight_at(const BlockQ5Offset& block, int i) {
  return half_to_float(block.scale) * five_bit_code(block, i) + half_to_float(block.offset);
}

template <class Block>
float affine_weight_at(const Block& block, int i, int fifth_bit) {
  const int group = i / 32;
  const int code = nibble(block.nibbles[group / 2 * 32 + i % 32], group % 2) | fifth_bit << 4;
  const GroupFactors factors = group_factors(block.groups, group);
  return half_to_float(block.scale) * factors.scale * code - half_to_float(block.minimum) * factors.minimum;
}

float weight_at(const BlockQ4K& block, int i) { return affine_weight_at(block, i, 0); }

float weight_at(const BlockQ5K& block, int i) {
  return affine_weight_at(block, i, (block.fifth_bits[i % 32] >> (i / 32)) & 1);
}

float weight_at(const BlockQ6K& block, int i) {
  const int half = i / 128;
  const int run = i % 128 / 32;
  const int low = nibble(block.nibbles[half * 64 + run % 2 * 32 + i % 32], run / 2);
  const int top = two_bit_code(block.top_bits, i);
  const int group = i / 16;
  return half_to_float(block.scale) * block.group_scales[group] * ((low | top << 4) - 32);
}

float weight_at(const BlockQ2K& block, int i) {
  const uint8_t group = block.groups[i / 16];
  return half_to_float(block.scale) * nibble(group, 0) * two_bit_code(block.bit_pairs, i) -
         half_to_float(block.minimum) * nibble(group, 1);
}

float weight_at(const BlockQ3K& block, int i) {
  const int group = i / 16;
  const int group_scale = nibble(block.scale_nibbles[group % 8], group / 8) |
                          bits_of(block.scale_top_bits[group % 4], group / 4 * 2, 2) << 4;
  const int code = two_bit_code(block.bit_pairs, i) | bits_of(block.third_bits[i % 32], i / 32, 1) << 2;
  return half_to_float(block.scale) * (group_scale - 32) * (code - 4);
}

float weight_at(const BlockMxfp4& block, int i) {
  const uint32_t scale = block.exponent < 2 ? 1U << (21 + block.exponent) : (block.exponent - 1U) << 23;
  return std::bit_cast<float>(scale) * doubled_fp4_levels.entries[four_bit_code(block.nibbles, i)];
}

float weight_at(const BlockIq4Nl& block, int i) {
  return half_to_float(block.scale) * iq4_levels.entries[four_bit_code(block.nibbles, i)];
}

float weight_at(const BlockIq4Xs& block, int i) {
  const int group = i / 32;
  const int group_scale = bits_of(block.scale_nibbles, 4 * group, 4) | bits_of(block.scale_top_bits, 2 * group, 2) << 4;
  return half_to_float(block.scale) * (group_scale - 32) * iq4_levels.entries[four_bit_code(block.nibbles, i)];
}

// Weight i's byte of the entry that covers it.
template <class Entry, int size>
float grid_value(const Codebook<Entry, size>& grid, int index, int i) {
  return static_cast<int8_t>(grid.entries[index] >> (i % sizeof(Entry) * 8));
}

float odd_multiple(Half scale, int group_scale) { return half_to_float(scale) * (2 * group_scale + 1); }

float sign_of(int bit) { return bit != 0 ? -1 : 1; }

// Weight i's sign, from the seven bits of the eight weights that it is among.
float sign_among(unsigned seven_bits, int i) {
  return sign_of(i % 8 < 7 ? bits_of(seven_bits, i % 8, 1) : std::popcount(seven_bits) % 2);
}

float weight_at(const BlockIq3Xxs& block, int i) {
  const uint32_t word = block.signs_and_scale[i / 32];
  return odd_multiple(block.scale, bits_of(word, 28, 4)) / 4 * grid_value(iq3_xxs_grid, block.indices[i / 4], i) *
         sign_among(bits_of(word, i % 32 / 8 * 7, 7), i);
}

float weight_at(const BlockIq3S& block, int i) {
  const int index = block.indices[i / 4] | field(block.ninth_bits, 1, i / 4) << 8;
  return odd_multiple(block.scale, bits_of(block.scale_nibbles, i / 32 * 4, 4)) * grid_value(iq3_s_grid, index, i) *
         sign_of(field(block.signs, 1, i));
}

float weight_at(const BlockIq2Xxs& block, int i) {
  const BlockIq2Xxs::Group& group = block.groups[i / 32];
  const int entry = i % 32 / 8;
  return odd_multiple(block.scale, bits_of(group.signs_and_scale, 28, 4)) / 8 *
         grid_value(iq2_xxs_grid, group.indices[entry], i) *
         sign_among(bits_of(group.signs_and_scale, 7 * entry, 7), i);
}

float weight_at(const BlockIq2Xs& block, int i) {
  const uint16_t entry = block.entries[i / 8];
  return odd_multiple(block.scale, field(block.scale_nibbles, 4, i / 16)) / 8 *
         grid_value(iq2_xs_grid, bits_of(entry, 0, 9), i) * sign_among(bits_of(entry, 9, 7), i);
}

float weight_at(const BlockIq2S& block, int i) {
  const int index = block.indices[i / 8] | field(block.top_bits, 2, i / 8) << 8;
  return odd_multiple(block.scale, field(block.scale_nibbles, 4, i / 16)) / 8 * grid_value(iq2_s_grid, index, i) *
         sign_of(field(block.signs, 1, i));
}

float weight_at(const BlockIq1S& block, int i) {
  const uint16_t word = block.groups[i / 32];
  const int index = block.indices[i / 8] | bits_of(word, i % 32 / 8 * 3, 3) << 8;
  return odd_multiple(block.scale, bits_of(word, 12, 3)) *
         (grid_value(iq1_grid, index, i) + sign_of(bits_of(word, 15, 1)) / 8);
}

float weight_at(const BlockIq1M& block, int i) {
  Half scale = 0;
  for (int word = 0; word < 4; ++word) {
    scale |= bits_of(block.scales[word], 12, 4) << (4 * word);
  }
  const int top = field(block.top_nibbles, 4, i / 8);
  const int index = block.indices[i / 8] | bits_of(top, 0, 3) << 8;
  return odd_multiple(scale, bits_of(block.scales[i / 64], i % 64 / 16 * 3, 3)) *
         (grid_value(iq1_grid, index, i) + sign_of(bits_of(top, 3, 1)) / 8);
}

float weight_at(const BlockFp8& block, int i) { return block.scale * e4m3_to_float(block.codes[i]); }

float weight_at(const BlockNvfp4& block, int i) {
  const float code = doubled_fp4_levels.entries[four_bit_code(block.nibbles, i)] / 2.0F;
  return block.scale * e4m3_to_float(block.group_scales[i / 16]) * code;
}

float weight_at(const BlockInt4& block, int i) {
  return bfloat_to_float(block.scale) * (four_bit_code(block.nibbles, i) - 8);
}

template <class Block, TensorType type>
void dequantise_blocks(const std::byte* blocks, std::span<float> out) {
  static_assert(sizeof(Block) == layout_of(type).block_bytes);
  constexpr size_t weights = layout_of(type).block_weights;
  for (size_t i = 0; i < out.size(); ++i) {
    out[i] = weight_at(reinterpret_cast<const Block*>(blocks)[i / weights], static_cast<int>(i % weights));
  }
}

template <float (*widen)(uint16_t)>
void widen_all(const std::byte* numbers, std::span<float> out) {
  for (size_t i = 0; i < out.size(); ++i) {
    uint16_t bits = 0;
    std::memcpy(&bits, numbers + 2 * i, sizeof bits);
    out[i] = widen(bits);
  }
}

}  // namespace

float half_to_float(Half half) {
  const uint32_t sign = uint32_t{half} >> 15 << 31;
  const uint32_t magnitude = (half & 0x7FFFU) << 13;
  if ((half & 0x7C00) == 0x7C00) {
    return std::bit_cast<float>(sign | 0x7F800000U | magnitude);
  }
  // The multiplication moves the exponent from a half's bias to a float's, and normalises subnormals on the way.
  return std::bit_cast<float>(sign | magnitude) * 0x1p112F;
}

float e4m3_to_float(uint8_t bits) {
  if ((bits & 0x7F) == 0x7F) {
    return std::nanf("");
  }
  // The fields fit a half's, whose exponent has a bias larger by 8.
  return half_to_float(static_cast<Half>((bits & 0x80) << 8 | (bits & 0x7F) << 7)) * 256;
}

Half float_to_half(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 31 << 15;
  const float magnitude = std::fabs(value);
  if (!(magnitude < 65520.0F)) {
    return static_cast<Half>(sign | (std::isnan(value) ? 0x7E00U : 0x7C00U));
  }
  if (magnitude < 0x1p-14F) {
    return static_cast<Half>(sign | static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24F)));
  }
  const uint32_t bits = std::bit_cast<uint32_t>(magnitude) - (112U << 23);
  return static_cast<Half>(sign | (bits + 0xFFF + ((bits >> 13) & 1)) >> 13);
}

void dequantise(TensorType type, const std::byte* blocks, std::span<float> out) {
  switch (type) {
    case TensorType::f32:
      std::memcpy(out.data(), blocks, out.size_bytes());
      return;
    case TensorType::f16:
      return widen_all<half_to_float>(blocks, out);
    case TensorType::bf16:
      return widen_all<bfloat_to_float>(blocks, out);
    case TensorType::q8_0:
      return dequantise_blocks<BlockQ8, TensorType::q8_0>(blocks, out);
    case TensorType::q4_0:
      return dequantise_blocks<BlockQ4, TensorType::q4_0>(blocks, out);
    case TensorType::q5_0:
      return dequantise_blocks<BlockQ5, TensorType::q5_0>(blocks, out);
    case TensorType::q4_k:
      return dequantise_blocks<BlockQ4K, TensorType::q4_k>(blocks, out);
    case TensorType::q5_k:
      return dequantise_blocks<BlockQ5K, TensorType::q5_k>(blocks, out);
    case TensorType::q6_k:
      return dequantise_blocks<BlockQ6K, TensorType::q6_k>(blocks, out);
    case TensorType::q4_1:
      return dequantise_blocks<BlockQ4Offset, TensorType::q4_1>(blocks, out);
    case TensorType::q5_1:
      return dequantise_blocks<BlockQ5Offset, TensorType::q5_1>(blocks, out);
    case TensorType::q2_k:
      return dequantise_blocks<BlockQ2K, TensorType::q2_k>(blocks, out);
    case TensorType::q3_k:
      return dequantise_blocks<BlockQ3K, TensorType::q3_k>(blocks, out);
    case TensorType::iq4_nl:
      return dequantise_blocks<BlockIq4Nl, TensorType::iq4_nl>(blocks, out);
    case TensorType::iq4_xs:
      return dequantise_blocks<BlockIq4Xs, TensorType::iq4_xs>(blocks, out);
    case TensorType::iq3_xxs:
      return dequantise_blocks<BlockIq3Xxs, TensorType::iq3_xxs>(blocks, out);
    case TensorType::iq3_s:
      return dequantise_blocks<BlockIq3S, TensorType::iq3_s>(blocks, out);
    case TensorType::iq2_xxs:
      return dequantise_blocks<BlockIq2Xxs, TensorType::iq2_xxs>(blocks, out);
    case TensorType::iq2_xs:
      return dequantise_blocks<BlockIq2Xs, TensorType::iq2_xs>(blocks, out);
    case TensorType::iq2_s:
      return dequantise_blocks<BlockIq2S, TensorType::iq2_s>(blocks, out);
    case TensorType::iq1_s:
      return dequantise_blocks<BlockIq1S, TensorType::iq1_s>(blocks, out);
    case TensorType::iq1_m:
      return dequantise_blocks<BlockIq1M, TensorType::iq1_m>(blocks, out);
    case TensorType::mxfp4:
      return dequantise_blocks<BlockMxfp4, TensorType::mxfp4>(blocks, out);
    case TensorType::fp8:
      return dequantise_blocks<BlockFp8, TensorType::fp8>(blocks, out);
    case TensorType::nvfp4:
      return dequantise_blocks<BlockNvfp4, TensorType::nvfp4>(blocks, out);
    case TensorType::int4:
      return dequantise_blocks<BlockInt4, TensorType::int4>(blocks, out);
  }
}

}  // namespace sluice
