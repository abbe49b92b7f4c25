// The byte layouts of GGUF's quantised blocks. They may lie at any address, so they are packed.
#pragma once

#include <cstdint>

namespace sluice {

// The bits of an IEEE half-precision number.
using Half = uint16_t;

#pragma pack(push, 1)

// weight = scale * code
struct BlockQ8 {
  Half scale;
  int8_t codes[32];
};

// weight = scale * (code - 8). Byte i holds code i in its low nibble and code 16 + i in its high one.
struct BlockQ4 {
  Half scale;
  uint8_t nibbles[16];
};

// weight = scale * (code - 16). As BlockQ4, with bit i of `fifth_bits` on top of code i.
struct BlockQ5 {
  Half scale;
  uint32_t fifth_bits;
  uint8_t nibbles[16];
};

// Eight groups of 32: weight = scale * group scale * code - minimum * group minimum.
// `groups` packs the sixteen 6-bit group scales and minimums. Each run of 32 bytes in `nibbles` holds two groups,
// the first in the low nibbles.
struct BlockQ4K {
  Half scale;
  Half minimum;
  uint8_t groups[12];
  uint8_t nibbles[128];
};

// As BlockQ4K, with bit g of fifth_bits[i] on top of code i of group g.
struct BlockQ5K {
  Half scale;
  Half minimum;
  uint8_t groups[12];
  uint8_t fifth_bits[32];
  uint8_t nibbles[128];
};

// Sixteen groups of 16: weight = scale * group scale * (code - 32).
// Each half of the block is four runs of 32 codes. Run r takes its low four bits from nibble r / 2 of 32 bytes at
// 32 * (r % 2) in that half's `nibbles`, and its top two from bit pair r of that half's `top_bits`.
struct BlockQ6K {
  uint8_t nibbles[128];
  uint8_t top_bits[64];
  int8_t group_scales[16];
  Half scale;
};

// weight = scale * code, where a code is an E4M3 float.
struct BlockFp8 {
  float scale;
  uint8_t codes[64];
};

// Four groups of 16: weight = scale * group scale * code. A group scale is an E4M3 float, and a code an E2M1 one.
// Each 16 bytes of `nibbles` hold 32 codes, as BlockQ4's do.
struct BlockNvfp4 {
  float scale;
  uint8_t group_scales[4];
  uint8_t nibbles[32];
};

// As BlockQ4, with the scale in bfloat16.
struct BlockInt4 {
  uint16_t scale;
  uint8_t nibbles[16];
};

#pragma pack(pop)

static_assert(sizeof(BlockQ8) == 34 && sizeof(BlockQ4) == 18 && sizeof(BlockQ5) == 22);
static_assert(sizeof(BlockQ4K) == 144 && sizeof(BlockQ5K) == 176 && sizeof(BlockQ6K) == 210);

}  // namespace sluice
