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

// weight = scale * code + offset, with codes as BlockQ4's. GGUF's Q4_1.
struct BlockQ4Offset {
  Half scale;
  Half offset;
  uint8_t nibbles[16];
};

// weight = scale * code + offset, with codes as BlockQ5's. GGUF's Q5_1.
struct BlockQ5Offset {
  Half scale;
  Half offset;
  uint32_t fifth_bits;
  uint8_t nibbles[16];
};

// Sixteen groups of 16: weight = scale * group scale * code - minimum * group minimum.
// A byte of `groups` has the scale in its low nibble and the minimum in its high one. Each half of the block is four
// runs of 32 codes, and run r is bit pair r of that half's 32 bytes of `bit_pairs`.
struct BlockQ2K {
  uint8_t groups[16];
  uint8_t bit_pairs[64];
  Half scale;
  Half minimum;
};

// Sixteen groups of 16: weight = scale * (group scale - 32) * (code - 4).
// Codes are as BlockQ2K's, with bit r of third_bits[i] on top of code i of run r. Group g takes the low four bits of
// its scale from nibble g / 8 of scale_nibbles[g % 8], and the top two from bit pair g / 4 of scale_top_bits[g % 4].
struct BlockQ3K {
  uint8_t third_bits[32];
  uint8_t bit_pairs[64];
  uint8_t scale_nibbles[8];
  uint8_t scale_top_bits[4];
  Half scale;
};

// The formats below look their codes up in the tables of format/codebooks.h.

// weight = 2^(exponent - 128) * doubled_fp4_levels[code], with codes as BlockQ4's.
struct BlockMxfp4 {
  uint8_t exponent;
  uint8_t nibbles[16];
};

// weight = scale * iq4_levels[code], with codes as BlockQ4's.
struct BlockIq4Nl {
  Half scale;
  uint8_t nibbles[16];
};

// Eight groups of 32: weight = scale * (group scale - 32) * iq4_levels[code], with each group's codes as BlockQ4's.
// Group g's scale is nibble g of `scale_nibbles` under bit pair g of `scale_top_bits`.
struct BlockIq4Xs {
  Half scale;
  uint16_t scale_top_bits;
  uint32_t scale_nibbles;
  uint8_t nibbles[128];
};

// In the IQ3 and IQ2 formats an index names the magnitudes of 4 or 8 weights in a grid, and a set sign bit makes one
// negative. Where eight weights have seven sign bits, the eighth makes the number of negative ones even.

// Eight groups of 32: weight = scale * (2 * group scale + 1) / 4 * sign * magnitude.
// From its lowest bit up, a group's word is four times seven sign bits, and then its scale.
struct BlockIq3Xxs {
  Half scale;
  uint8_t indices[64];
  uint32_t signs_and_scale[8];
};

// Eight groups of 32: weight = scale * (2 * group scale + 1) * sign * magnitude.
// Bit i of `ninth_bits` is on top of index i, bit i of `signs` is weight i's, and nibble g is group g's scale.
struct BlockIq3S {
  Half scale;
  uint8_t indices[64];
  uint8_t ninth_bits[8];
  uint8_t signs[32];
  uint32_t scale_nibbles;
};

// Eight groups of 32: weight = scale * (2 * group scale + 1) / 8 * sign * magnitude, with words as BlockIq3Xxs's.
struct BlockIq2Xxs {
  struct Group {
    uint8_t indices[4];
    uint32_t signs_and_scale;
  };
  Half scale;
  Group groups[8];
};

// Sixteen groups of 16: weight = scale * (2 * group scale + 1) / 8 * sign * magnitude.
// An entry is an index of nine bits under seven sign bits. Nibble g is group g's scale.
struct BlockIq2Xs {
  Half scale;
  uint16_t entries[32];
  uint8_t scale_nibbles[8];
};

// As BlockIq2Xs, but bit pair i of `top_bits` is on top of index i, and bit i of `signs` is weight i's.
struct BlockIq2S {
  Half scale;
  uint8_t indices[32];
  uint8_t signs[32];
  uint8_t top_bits[8];
  uint8_t scale_nibbles[8];
};

// Eight groups of 32: weight = scale * (2 * group scale + 1) * (grid value + shift), where the shift is 1/8 or -1/8.
// From its lowest bit up, a group's word is the top three bits of each of its four indices, three bits of scale, and
// the sign of its shift.
struct BlockIq1S {
  Half scale;
  uint8_t indices[32];
  uint16_t groups[8];
};

// As BlockIq1S, but in sixteen groups of 16, and with a shift for each index: nibble i of `top_nibbles` is the top
// three bits of index i under the sign of its shift. Word w of `scales` is the 3-bit scales of groups 4w to 4w + 3,
// under nibble w of the block's own scale, a Half.
struct BlockIq1M {
  uint8_t indices[32];
  uint8_t top_nibbles[16];
  uint16_t scales[4];
};

// The last three are not GGUF's.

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
