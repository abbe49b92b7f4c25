// One unpacker for each quantised format: all that the matrix kernels know about it.
//
// An unpacker shows 256 weights of a row in one form, weight = scales[g] * code + offsets[g], where g counts groups of
// `group_weights`. It has `bytes`, the size of those weights as stored; `max_code`; and codes<i>(), the i-th 32 codes.
#pragma once

#include "cpu/kernels.h"
#include "cpu/kernels/vectors.h"
#include "format/blocks.h"

namespace sluice::cpu {

// The `count` bits of each byte from bit `from` on, moved to bit `to`. No instruction set here shifts single bytes
// faster than pairs of them, and the mask removes what crosses over.
template <int from, int count, int to = 0>
SLUICE_INLINE U8x32 move_bits(U8x32 bytes) {
  const auto pairs = bits_as<U16x16>(bytes);
  const U16x16 moved = from >= to ? pairs >> (from >= to ? from - to : 0) : pairs << (from >= to ? 0 : to - from);
  return bits_as<U8x32>(moved) & static_cast<uint8_t>(((1 << count) - 1) << to);
}

// The low nibbles of 16 bytes, then their high ones.
SLUICE_INLINE U8x32 spread_nibbles(const uint8_t* nibbles) {
  const auto low = load<U16x8>(nibbles);
  const U16x8 high = low >> 4;
  return bits_as<U8x32>(__builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)) & 15;
}

// Eight blocks of 32, each with one scale, whose code `zero` stands for 0.
template <class Isa, class Block, int zero>
struct SmallBlocks {
  static constexpr int bytes = strip_groups * sizeof(Block);
  static constexpr int group_weights = 32;

  SLUICE_INLINE explicit SmallBlocks(const std::byte* stored) : blocks(reinterpret_cast<const Block*>(stored)) {
    const U16x8 halves{blocks[0].scale, blocks[1].scale, blocks[2].scale, blocks[3].scale,
                       blocks[4].scale, blocks[5].scale, blocks[6].scale, blocks[7].scale};
    Isa::widen(reinterpret_cast<const Float16*>(&halves), scales[0]);
    offsets[0] = scales[0] * static_cast<float>(-zero);
  }

  const Block* blocks;
  F32x8 scales[1];
  F32x8 offsets[1];
};

template <class Isa>
struct UnpackQ8 : SmallBlocks<Isa, BlockQ8, Isa::unsigned_bytes ? 128 : 0> {
  using UnpackQ8::SmallBlocks::SmallBlocks;
  static constexpr int max_code = Isa::unsigned_bytes ? 255 : signed_codes;

  template <int i>
  SLUICE_INLINE U8x32 codes() const {
    return load<U8x32>(this->blocks[i].codes) ^ static_cast<uint8_t>(Isa::unsigned_bytes ? 128 : 0);
  }
};

template <class Isa>
struct UnpackQ4 : SmallBlocks<Isa, BlockQ4, 8> {
  using UnpackQ4::SmallBlocks::SmallBlocks;
  static constexpr int max_code = 15;

  template <int i>
  SLUICE_INLINE U8x32 codes() const {
    return spread_nibbles(this->blocks[i].nibbles);
  }
};

template <class Isa>
struct UnpackQ5 : SmallBlocks<Isa, BlockQ5, 16> {
  using UnpackQ5::SmallBlocks::SmallBlocks;
  static constexpr int max_code = 31;

  template <int i>
  SLUICE_INLINE U8x32 codes() const {
    // Byte n takes a copy of the byte that holds bit n, and tests that bit.
    const auto word = bits_as<U8x32>(splat<I32x8>(static_cast<int32_t>(this->blocks[i].fifth_bits)));
    const U8x32 copies = __builtin_shufflevector(word, word, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 18, 18, 18,
                                                 18, 18, 18, 18, 18, 19, 19, 19, 19, 19, 19, 19, 19);
    constexpr U8x32 bit{1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128,
                        1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    return spread_nibbles(this->blocks[i].nibbles) | (bits_as<U8x32>((copies & bit) == bit) & 16);
  }
};

// One block of 256 with a 6-bit scale and minimum for each group.
template <class Isa, class Block>
struct AffineBlock {
  static constexpr int bytes = sizeof(Block);
  static constexpr int group_weights = 32;

  SLUICE_INLINE explicit AffineBlock(const std::byte* stored) : block(reinterpret_cast<const Block*>(stored)) {
    // Four groups at a time, a byte each: format/dequantise.cpp reads the same bits one by one.
    const auto first_scales = load<uint32_t>(block->groups);
    const auto first_minimums = load<uint32_t>(block->groups + 4);
    const auto last_nibbles = load<uint32_t>(block->groups + 8);
    const auto eight = [](uint32_t first, uint32_t nibbles) __attribute__((always_inline)) {
      return (first & 0x3F3F3F3F) | uint64_t{(nibbles & 0x0F0F0F0F) | (first >> 2 & 0x30303030)} << 32;
    };
    scales[0] = Isa::widen_bytes(eight(first_scales, last_nibbles)) * Isa::splat_half(block->scale);
    offsets[0] = Isa::widen_bytes(eight(first_minimums, last_nibbles >> 4)) * -Isa::splat_half(block->minimum);
  }

  template <int i>
  SLUICE_INLINE U8x32 low_bits() const {
    return move_bits<i % 2 * 4, 4>(load<U8x32>(block->nibbles + i / 2 * 32));
  }

  const Block* block;
  F32x8 scales[1];
  F32x8 offsets[1];
};

template <class Isa>
struct UnpackQ4K : AffineBlock<Isa, BlockQ4K> {
  using UnpackQ4K::AffineBlock::AffineBlock;
  static constexpr int max_code = 15;

  template <int i>
  SLUICE_INLINE U8x32 codes() const {
    return this->template low_bits<i>();
  }
};

template <class Isa>
struct UnpackQ5K : AffineBlock<Isa, BlockQ5K> {
  using UnpackQ5K::AffineBlock::AffineBlock;
  static constexpr int max_code = 31;

  template <int i>
  SLUICE_INLINE U8x32 codes() const {
    return this->template low_bits<i>() | move_bits<i, 1, 4>(load<U8x32>(this->block->fifth_bits));
  }
};

template <class Isa>
struct UnpackQ6K {
  static constexpr int bytes = sizeof(BlockQ6K);
  static constexpr int group_weights = 16;
  static constexpr int max_code = 63;

  SLUICE_INLINE explicit UnpackQ6K(const std::byte* stored) : block(reinterpret_cast<const BlockQ6K*>(stored)) {
    const F32x8 scale = Isa::splat_half(block->scale);
    for (int half = 0; half < 2; ++half) {
      scales[half] = Isa::widen_bytes(load<uint64_t>(block->group_scales + 8 * half)) * scale;
      offsets[half] = scales[half] * -32.0F;
    }
  }

  template <int i>
  SLUICE_INLINE U8x32 codes() const {
    constexpr int half = i / 4;
    constexpr int run = i % 4;
    return move_bits<run / 2 * 4, 4>(load<U8x32>(block->nibbles + half * 64 + run % 2 * 32)) |
           move_bits<2 * run, 2, 4>(load<U8x32>(block->top_bits + half * 32));
  }

  const BlockQ6K* block;
  F32x8 scales[2];
  F32x8 offsets[2];
};

// Calls on_floats.operator()<Number>() or on_codes.operator()<Unpacker>(), as the type is.
template <class Isa, class OnFloats, class OnCodes>
void for_type(TensorType type, const OnFloats& on_floats, const OnCodes& on_codes) {
  switch (type) {
    case TensorType::f32:
      return on_floats.template operator()<Float32>();
    case TensorType::f16:
      return on_floats.template operator()<Float16>();
    case TensorType::bf16:
      return on_floats.template operator()<Bfloat16>();
    case TensorType::q8_0:
      return on_codes.template operator()<UnpackQ8<Isa>>();
    case TensorType::q4_0:
      return on_codes.template operator()<UnpackQ4<Isa>>();
    case TensorType::q5_0:
      return on_codes.template operator()<UnpackQ5<Isa>>();
    case TensorType::q4_k:
      return on_codes.template operator()<UnpackQ4K<Isa>>();
    case TensorType::q5_k:
      return on_codes.template operator()<UnpackQ5K<Isa>>();
    case TensorType::q6_k:
      return on_codes.template operator()<UnpackQ6K<Isa>>();
  }
}

// Where a row ends inside a strip, its last blocks are unpacked from a copy that is filled up with zeros.
template <class Unpacker>
struct PaddedStrip {
  SLUICE_INLINE const std::byte* view(const std::byte* stored, uint64_t bytes_left) {
    if (Unpacker::bytes % strip_groups != 0 || bytes_left >= Unpacker::bytes) [[likely]] {
      return stored;
    }
    std::memset(copy, 0, sizeof copy);
    std::memcpy(copy, stored, bytes_left);
    return copy;
  }

  std::byte copy[Unpacker::bytes];
};

}  // namespace sluice::cpu
