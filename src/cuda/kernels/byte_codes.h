// The bit work that the low-bit types share: from a file's fields to words, and from words to codes of a byte each.
// A host compiler can build this too, which lets it be tested without a GPU.
#pragma once

#include <cuda_fp16.h>

#include <cstdint>

#include "format/codebooks.h"

namespace sluice::cuda {

// A group's 32 codes: byte b of word j is code 4j + b.
inline constexpr int code_words = 8;
using ByteCodes = uint32_t[code_words];

inline constexpr uint32_t every_byte = 0x01010101;

// From any address.
__device__ __forceinline__ uint32_t word_at(const void* from) {
  const auto* bytes = static_cast<const uint8_t*>(from);
  return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | static_cast<uint32_t>(bytes[3]) << 24;
}

// Field `index` of a run of `bits`-bit fields, which begins in the lowest bits of the first byte.
template <int bits>
__device__ __forceinline__ uint32_t field_at(const void* from, int index) {
  return static_cast<const uint8_t*>(from)[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
}

// Of the low 16 bits.
__device__ __forceinline__ float half_value(uint32_t bits) {
  __half_raw raw;
  raw.x = static_cast<uint16_t>(bits);
  return __half2float(raw);
}

// Each of the four lowest nibbles of `selectors` picks one of the eight bytes. With its top bit set, it gives eight
// copies of that byte's top bit instead.
__device__ __forceinline__ uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t selectors) {
  uint32_t picked = 0;
#ifdef __CUDA_ARCH__
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(low), "r"(high), "r"(selectors));
#else
  for (int i = 0; i < 4; ++i) {
    const uint32_t selector = selectors >> (4 * i);
    const uint32_t byte = ((selector & 4) != 0 ? high : low) >> (selector % 4 * 8) & 255;
    picked |= ((selector & 8) != 0 ? byte / 128 * 255 : byte) << (8 * i);
  }
#endif
  return picked;
}

// Of a table in global memory, which the L1 cache is to keep while weights stream through it.
template <class Entry>
__device__ __forceinline__ Entry read_lasting(const Entry& entry) {
#ifdef __CUDA_ARCH__
  Entry value;
  if constexpr (sizeof(Entry) == 8) {
    asm("ld.global.nc.L1::evict_last.b64 %0, [%1];" : "=l"(value) : "l"(__cvta_generic_to_global(&entry)));
  } else {
    asm("ld.global.nc.L1::evict_last.b32 %0, [%1];" : "=r"(value) : "l"(__cvta_generic_to_global(&entry)));
  }
  return value;
#else
  return entry;
#endif
}

// Bit i of a nibble becomes byte i.
__device__ __forceinline__ uint32_t spread_nibble(uint32_t bits) { return (bits & 15) * 0x00204081 & every_byte; }

// A plane is `bits` words that hold that many bits of each code, each in the byte that the code will have. So four
// codes cost a shift and a mask.

// `four_at(j)` has the wanted bits of word j of the codes at the bottom of its bytes.
template <int bits, class FourAt>
__device__ __forceinline__ void fill_plane(uint32_t* plane, FourAt four_at) {
  for (int j = 0; j < code_words; ++j) {
    plane[j % bits] |= (four_at(j) & ((1 << bits) - 1) * every_byte) << (j / bits * bits);
  }
}

template <int bits>
__device__ __forceinline__ uint32_t read_plane(const uint32_t* plane, int j) {
  return plane[j % bits] >> (j / bits * bits) & ((1 << bits) - 1) * every_byte;
}

// Word j of the codes in 16 bytes that are laid out as BlockQ4's, with other bits on top.
__device__ __forceinline__ uint32_t four_nibbles_at(const uint8_t* nibbles, int j) {
  return word_at(nibbles + j % 4 * 4) >> (j / 4 * 4);
}

// Those 16 bytes as four words of selectors, in which nibble i is code i.
__device__ __forceinline__ void fill_selectors(uint32_t* selectors, const uint8_t* nibbles) {
  for (int j = 0; j < code_words; ++j) {
    const uint32_t four = four_nibbles_at(nibbles, j) & 15 * every_byte;
    selectors[j / 2] |= pick_bytes(four | four >> 4, 0, 0x4420) << (j % 2 * 16);
  }
}

// Sixteen levels, each plus `zero` to make it a byte. They stay in registers.
struct Levels {
  uint32_t words[4] = {};
  int zero;

  constexpr Levels(const Codebook<int8_t, 16>& levels, int zero_level) : zero(zero_level) {
    for (int i = 0; i < 16; ++i) {
      words[i / 4] |= static_cast<uint32_t>(levels.entries[i] + zero) << (i % 4 * 8);
    }
  }
};

// Each selector is looked up in both halves of the levels, and its top bit then picks one of the two.
__device__ __forceinline__ void look_up(ByteCodes& codes, const uint32_t* selectors, const Levels& levels) {
  for (int j = 0; j < code_words; ++j) {
    // Not a shift, which the compiler would put first, and so mask each word twice.
    const auto own = [j](uint32_t eight) { return j % 2 == 0 ? eight : pick_bytes(eight, 0, 0x4432); };
    const uint32_t within = own(selectors[j / 2] & 0x77777777);
    const uint32_t halves = own((selectors[j / 2] >> 1 & 0x44444444) | 0x32103210);
    codes[j] = pick_bytes(pick_bytes(levels.words[0], levels.words[1], within),
                          pick_bytes(levels.words[2], levels.words[3], within), halves);
  }
}

// A sign word has the signs of code word j in this bit of its four bytes. That puts the last sign of each eight codes
// in its top nibble.
constexpr int sign_bit(int j) { return j / 2 + j % 2 * 4; }

// `eight_at(part)` has the signs of those eight codes in its lowest bits.
template <class EightAt>
__device__ __forceinline__ uint32_t sign_word(EightAt eight_at) {
  uint32_t word = 0;
  for (int j = 0; j < code_words; ++j) {
    word |= spread_nibble(eight_at(j / 2) >> (j % 2 * 4)) << sign_bit(j);
  }
  return word;
}

// Where each eighth sign makes the number of negative codes even, the top nibble is free to hold something else.
inline constexpr int spare_nibble_bit = 28;

__device__ __forceinline__ uint32_t with_eighth_signs(uint32_t word) {
  uint32_t parities = word ^ word << 16;
  parities ^= parities << 8;
  parities ^= parities << 4;
  return word ^ (parities & 0xF0000000);
}

// Turns magnitudes into zero + magnitude, or zero - magnitude.
__device__ __forceinline__ void apply_signs(ByteCodes& codes, uint32_t signs, int zero) {
  for (int j = 0; j < code_words; ++j) {
    const uint32_t negative = pick_bytes(signs << (7 - sign_bit(j)), 0, 0xBA98);
    codes[j] += zero * every_byte - 2 * (codes[j] & negative);
  }
}

}  // namespace sluice::cuda
