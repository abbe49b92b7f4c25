#include "format/dequantise.h"

#include <bit>
#include <cmath>
#include <cstring>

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

float weight_at(const BlockQ8& block, int i) { return half_to_float(block.scale) * block.codes[i]; }

float weight_at(const BlockQ4& block, int i) {
  return half_to_float(block.scale) * (nibble(block.nibbles[i % 16], i / 16) - 8);
}

float weight_at(const BlockQ5& block, int i) {
  const int code = nibble(block.nibbles[i % 16], i / 16) | static_cast<int>((block.fifth_bits >> i) & 1) << 4;
  return half_to_float(block.scale) * (code - 16);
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
  const int top = (block.top_bits[half * 32 + i % 32] >> (2 * run)) & 3;
  const int group = i / 16;
  return half_to_float(block.scale) * block.group_scales[group] * ((low | top << 4) - 32);
}

template <class Block, TensorType type>
void dequantise_blocks(const std::byte* blocks, std::span<float> out) {
  constexpr size_t weights = layout_of(type).block_weights;
  for (size_t i = 0; i < out.size(); ++i) {
    out[i] = weight_at(reinterpret_cast<const Block*>(blocks)[i / weights], static_cast<int>(i % weights));
  }
}

float bfloat_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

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
  }
}

}  // namespace sluice
