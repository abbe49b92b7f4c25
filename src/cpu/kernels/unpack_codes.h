// The unpackers of the formats whose codes are evenly spaced numbers. kernels/unpackers.h says what an unpacker is.
#pragma once

#include <cstddef>

#include "cpu/kernels.h"
#include "cpu/kernels/bit_fields.h"
#include "format/blocks.h"

namespace sluice::cpu {

// Signed bytes as codes: where the dot product takes unsigned ones, 128 stands for 0.
template <class Isa>
inline constexpr uint8_t byte_bias = Isa::unsigned_bytes ? 128 : 0;
template <class Isa>
inline constexpr int max_byte_code = Isa::unsigned_bytes ? 255 : signed_codes;

// The blocks that hold one strip's weights.
template <class Block, int count = 1>
struct StripOf {
  static constexpr int blocks_in_strip = count;
  static constexpr int bytes = count * sizeof(Block);

  SLUICE_INLINE explicit StripOf(const std::byte* stored) : block(reinterpret_cast<const Block*>(stored)) {}

  const Block* block;
};

// Eight blocks of 32 that each start with a scale, a `Number`, and whose code `zero` stands for 0.
template <class Isa, class Block, int zero, class Number = Float16>
struct SmallBlocks : StripOf<Block, strip_groups> {
  static constexpr int group_weights = 32;

  SLUICE_INLINE explicit SmallBlocks(const std::byte* stored) : SmallBlocks::StripOf(stored) {
    const auto numbers = first_fields<U16x8, sizeof(Block)>(stored);
    Isa::widen(reinterpret_cast<const Number*>(&numbers), scales[0]);
    offsets[0] = scales[0] * static_cast<float>(-zero);
  }

  F32x8 scales[1];
  F32x8 offsets[1];
};

// Eight blocks of 32 that each start with a scale and an offset.
template <class Isa, class Block>
struct SmallOffsetBlocks : StripOf<Block, strip_groups> {
  static constexpr int group_weights = 32;

  SLUICE_INLINE explicit SmallOffsetBlocks(const std::byte* stored) : SmallOffsetBlocks::StripOf(stored) {
    const auto first = bits_as<U16x8>(first_fields<U32x4, sizeof(Block)>(stored));
    const auto last = bits_as<U16x8>(first_fields<U32x4, sizeof(Block)>(stored + 4 * sizeof(Block)));
    const U16x8 even = __builtin_shufflevector(first, last, 0, 2, 4, 6, 8, 10, 12, 14);
    const U16x8 odd = __builtin_shufflevector(first, last, 1, 3, 5, 7, 9, 11, 13, 15);
    Isa::widen(reinterpret_cast<const Float16*>(&even), scales[0]);
    Isa::widen(reinterpret_cast<const Float16*>(&odd), offsets[0]);
  }

  F32x8 scales[1];
  F32x8 offsets[1];
};

template <class Isa>
struct UnpackQ8 : SmallBlocks<Isa, BlockQ8, byte_bias<Isa>> {
  using UnpackQ8::SmallBlocks::SmallBlocks;
  static constexpr int max_code = max_byte_code<Isa>;

  template <int i>
  SLUICE_INLINE U8x32 codes() const {
    return load<U8x32>(this->block[i].codes) ^ byte_bias<Isa>;
  }
};

// Small blocks whose codes are nibbles.
template <class Isa, class Blocks>
struct FourBits : Blocks {
  using Blocks::Blocks;
  static constexpr int max_code = 15;

  template <int i>
  SLUICE_INLINE U8x32 codes() const {
    return Isa::spread_nibbles(this->block[i].nibbles);
  }
};

// The same, with a fifth bit on top.
template <class Isa, class Blocks>
struct FiveBits : Blocks {
  using Blocks::Blocks;
  static constexpr int max_code = 31;

  template <int i>
  SLUICE_INLINE U8x32 codes() const {
    return Isa::add_16_where(Isa::spread_nibbles(this->block[i].nibbles), this->block[i].fifth_bits);
  }
};

template <class Isa>
using UnpackQ4 = FourBits<Isa, SmallBlocks<Isa, BlockQ4, 8>>;
template <class Isa>
using UnpackQ4Offset = FourBits<Isa, SmallOffsetBlocks<Isa, BlockQ4Offset>>;
template <class Isa>
using UnpackInt4 = FourBits<Isa, SmallBlocks<Isa, BlockInt4, 8, Bfloat16>>;
template <class Isa>
using UnpackQ5 = FiveBits<Isa, SmallBlocks<Isa, BlockQ5, 16>>;
template <class Isa>
using UnpackQ5Offset = FiveBits<Isa, SmallOffsetBlocks<Isa, BlockQ5Offset>>;

// One block of 256 with a 6-bit scale and minimum for each group.
template <class Isa, class Block>
struct AffineBlock : StripOf<Block> {
  static constexpr int group_weights = 32;

  SLUICE_INLINE explicit AffineBlock(const std::byte* stored) : AffineBlock::StripOf(stored) {
    // Four groups at a time, a byte each: format/dequantise.cpp reads the same bits one by one.
    const auto first_scales = load<uint32_t>(this->block->groups);
    const auto first_minimums = load<uint32_t>(this->block->groups + 4);
    const auto last_nibbles = load<uint32_t>(this->block->groups + 8);
    const auto eight = [](uint32_t first, uint32_t nibbles) __attribute__((always_inline)) {
      const uint64_t last = (nibbles & 0x0F0F0F0F) | (first >> 2 & 0x30303030);
      return bits_as<U8x16>(U64x2{(first & 0x3F3F3F3F) | last << 32, 0});
    };
    scales[0] = Isa::widen_bytes(eight(first_scales, last_nibbles)) * Isa::splat_half(this->block->scale);
    offsets[0] = Isa::widen_bytes(eight(first_minimums, last_nibbles >> 4)) * -Isa::splat_half(this->block->minimum);
  }

  template <int i>
  SLUICE_INLINE U8x32 low_bits() const {
    return move_bits<i % 2 * 4, 4>(load<U8x32>(this->block->nibbles + i / 2 * 32));
  }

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

// Sixteen groups of 16, each with a scale and an offset.
template <class Isa>
struct SixteenGroups {
  static constexpr int group_weights = 16;

  // From sixteen signed bytes times one `scale`, for codes of which `zero` stands for 0.
  SLUICE_INLINE void set_scales(const void* group_scales, F32x8 scale, F32x8 zero) {
    unroll<2>([&]<int half>() __attribute__((always_inline)) {
      // At the top of its lane, a byte keeps its sign.
      scales[half] = Isa::to_floats(eight_bytes_in_dot_order<Isa, half, 3>(group_scales)) * (scale * 0x1p-24F);
      offsets[half] = scales[half] * -zero;
    });
  }

  F32x8 scales[2];
  F32x8 offsets[2];
};

template <class Isa>
struct UnpackQ6K : StripOf<BlockQ6K>, SixteenGroups<Isa> {
  static constexpr int max_code = 63;

  SLUICE_INLINE explicit UnpackQ6K(const std::byte* stored) : StripOf(stored) {
    this->set_scales(block->group_scales, Isa::splat_half(block->scale), splat<F32x8>(32.0F));
  }

  template <int i>
  SLUICE_INLINE U8x32 codes() const {
    constexpr int half = i / 4;
    constexpr int run = i % 4;
    return move_bits<run / 2 * 4, 4>(load<U8x32>(block->nibbles + half * 64 + run % 2 * 32)) |
           move_bits<2 * run, 2, 4>(load<U8x32>(block->top_bits + half * 32));
  }
};

// Q2_K and Q3_K leave every other run's codes two bits up, which spares it a shift. This is what that makes of a 1.
inline constexpr F32x8 run_units{1, 4, 1, 4, 1, 4, 1, 4};

template <int run>
SLUICE_INLINE U8x32 two_bit_run(const uint8_t* bit_pairs) {
  return move_bits<run % 4 * 2, 2, run % 2 * 2>(load<U8x32>(bit_pairs + run / 4 * 32));
}

template <class Isa>
struct UnpackQ3K : StripOf<BlockQ3K>, SixteenGroups<Isa> {
  static constexpr int max_code = 4 * 7;

  SLUICE_INLINE explicit UnpackQ3K(const std::byte* stored) : StripOf(stored) {
    const auto nibbles = bits_as<U32x4>(splat<U64x2>(load<uint64_t>(block->scale_nibbles))) >> U32x4{0, 0, 4, 4};
    const auto top_bits = splat<U32x4>(load<uint32_t>(block->scale_top_bits)) >> U32x4{0, 2, 4, 6};
    const U8x16 group_scales = bits_as<U8x16>((nibbles & 0x0F0F0F0F) | (top_bits << 4 & 0x30303030)) - 32;
    this->set_scales(&group_scales, Isa::splat_half(block->scale) * (1 / run_units), 4 * run_units);
  }

  template <int i>
  SLUICE_INLINE U8x32 codes() const {
    return two_bit_run<i>(block->bit_pairs) | move_bits<i, 1, 2 + i % 2 * 2>(load<U8x32>(block->third_bits));
  }
};

template <class Isa>
struct UnpackQ2K : StripOf<BlockQ2K>, SixteenGroups<Isa> {
  static constexpr int max_code = 4 * 3;

  SLUICE_INLINE explicit UnpackQ2K(const std::byte* stored) : StripOf(stored) {
    unroll<2>([&]<int half>() __attribute__((always_inline)) {
      const U32x8 groups = eight_bytes_in_dot_order<Isa, half, 0>(block->groups);
      this->scales[half] = Isa::to_floats(groups & 15) * (Isa::splat_half(block->scale) * (1 / run_units));
      this->offsets[half] = Isa::to_floats(groups >> 4) * -Isa::splat_half(block->minimum);
    });
  }

  template <int i>
  SLUICE_INLINE U8x32 codes() const {
    return two_bit_run<i>(block->bit_pairs);
  }
};

}  // namespace sluice::cpu
