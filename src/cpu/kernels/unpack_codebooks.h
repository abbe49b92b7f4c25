// The unpackers of the formats whose codes index a table. kernels/unpackers.h says what an unpacker is.
#pragma once

#include "cpu/kernels/unpack_codes.h"
#include "format/codebooks.h"

namespace sluice::cpu {

// A codebook whose every byte b, taken as signed, has become b * times / over + plus.
template <class Entry, int size>
consteval Codebook<Entry, size> rescaled(Codebook<Entry, size> codebook, int times, int over, int plus) {
  for (Entry& entry : codebook.entries) {
    uint64_t changed = 0;
    for (size_t shift = 0; shift < 8 * sizeof entry; shift += 8) {
      changed |= uint64_t{static_cast<uint8_t>(static_cast<int8_t>(entry >> shift) * times / over + plus)} << shift;
    }
    entry = static_cast<Entry>(changed);
  }
  return codebook;
}

// Small unsigned codes are the cheapest to multiply.
inline constexpr int fp4_zero = 12;
inline constexpr auto fp4_codes = rescaled(doubled_fp4_levels, 1, 1, fp4_zero);
template <class Isa>
inline constexpr auto iq4_codes = rescaled(iq4_levels, 1, 1, byte_bias<Isa>);
inline constexpr auto halved_iq3_xxs_grid = rescaled(iq3_xxs_grid, 1, 2, 0);
// In quarters from -1, which leaves room for IQ1_M's shifts.
inline constexpr auto iq1_codes = rescaled(iq1_grid, 4, 1, 4);

template <class Isa>
struct UnpackMxfp4 : StripOf<BlockMxfp4, strip_groups> {
  static constexpr int group_weights = 32;
  static constexpr int max_code = 2 * fp4_zero;

  SLUICE_INLINE explicit UnpackMxfp4(const std::byte* stored) : StripOf(stored) {
    // An exponent of 0 gives 0 in place of 2^-128, a subnormal number that would slow every product with it.
    const U32x8 exponents = first_fields<U32x8, sizeof(BlockMxfp4)>(stored) & 255;
    scales[0] = bits_as<F32x8>(exponents << 23) * 0.5F;
    offsets[0] = scales[0] * -float{fp4_zero};
  }

  template <int i>
  SLUICE_INLINE U8x32 codes() const {
    return Isa::look_up(fp4_codes.entries, Isa::spread_nibbles(block[i].nibbles));
  }

  F32x8 scales[1];
  F32x8 offsets[1];
};

template <class Isa>
struct UnpackNvfp4 : StripOf<BlockNvfp4, 4>, SixteenGroups<Isa> {
  static constexpr int max_code = 2 * fp4_zero;

  SLUICE_INLINE explicit UnpackNvfp4(const std::byte* stored) : StripOf(stored) {
    const auto group_scales = in_dot_order(
        bits_as<U8x16>(first_fields<U32x4, sizeof(BlockNvfp4)>(stored + offsetof(BlockNvfp4, group_scales))));
    const F32x4 own = first_fields<F32x4, sizeof(BlockNvfp4)>(stored) * (e4m3_factor / 2);
    unroll<2>([&]<int half>() __attribute__((always_inline)) {
      constexpr int b = 2 * half;
      this->scales[half] = load_floats<Isa, F32x8>(reinterpret_cast<const E4m3*>(&group_scales) + 8 * half) *
                           __builtin_shufflevector(own, own, b, b, b + 1, b + 1, b, b, b + 1, b + 1);
      this->offsets[half] = this->scales[half] * -float{fp4_zero};
    });
  }

  template <int i>
  SLUICE_INLINE U8x32 codes() const {
    return Isa::look_up(fp4_codes.entries, Isa::spread_nibbles(block[i / 2].nibbles + i % 2 * 16));
  }
};

template <class Isa>
struct UnpackIq4Nl : SmallBlocks<Isa, BlockIq4Nl, byte_bias<Isa>> {
  using UnpackIq4Nl::SmallBlocks::SmallBlocks;
  static constexpr int max_code = max_byte_code<Isa>;

  template <int i>
  SLUICE_INLINE U8x32 codes() const {
    return Isa::look_up(iq4_codes<Isa>.entries, Isa::spread_nibbles(this->block[i].nibbles));
  }
};

template <class Isa>
struct UnpackIq4Xs : StripOf<BlockIq4Xs> {
  static constexpr int group_weights = 32;
  static constexpr int max_code = max_byte_code<Isa>;

  SLUICE_INLINE explicit UnpackIq4Xs(const std::byte* stored) : StripOf(stored) {
    const U32x8 group_scales = eight_fields<4>(block->scale_nibbles) | eight_fields<2>(block->scale_top_bits) << 4;
    scales[0] = (Isa::to_floats(group_scales) - 32) * Isa::splat_half(block->scale);
    offsets[0] = scales[0] * -float{byte_bias<Isa>};
  }

  template <int i>
  SLUICE_INLINE U8x32 codes() const {
    return Isa::look_up(iq4_codes<Isa>.entries, Isa::spread_nibbles(block->nibbles + 16 * i));
  }

  F32x8 scales[1];
  F32x8 offsets[1];
};

// Marks the formats with a grid, which have one block in a strip.
struct GridBlock {};

// (2 * field + 1) * unit: the group scales of all formats with a grid.
template <class Isa>
SLUICE_INLINE F32x8 odd_multiples(U32x8 fields, F32x8 unit) {
  return Isa::to_floats(fields) * (unit + unit) + unit;
}

// The signs of a format that stores seven for every eight weights.
struct SevenSigns {
  SLUICE_INLINE void set_signs(U32x8 sevens) {
    store(sign_bits, with_eighth_signs(sevens));
    keep_in_memory(sign_bits);
  }

  SLUICE_INLINE uint32_t signs(int i) const { return sign_bits[i]; }

  uint32_t sign_bits[strip_groups];
};

template <class Isa>
struct UnpackIq3Xxs : GridBlock, StripOf<BlockIq3Xxs>, SevenSigns {
  static constexpr int group_weights = 32;
  static constexpr int max_code = 31;

  SLUICE_INLINE explicit UnpackIq3Xxs(const std::byte* stored) : StripOf(stored) {
    const auto words = load<U32x8>(stored + offsetof(BlockIq3Xxs, signs_and_scale));
    set_signs(spread_sevens(words));
    scales[0] = odd_multiples<Isa>(words >> 28, Isa::splat_half(block->scale) * 0.5F);
  }

  template <int i>
  SLUICE_INLINE U8x32 codes() const {
    return Isa::gather(halved_iq3_xxs_grid.entries, block->indices + 8 * i);
  }

  F32x8 scales[1];
};

template <class Isa>
struct UnpackIq3S : GridBlock, StripOf<BlockIq3S> {
  static constexpr int group_weights = 32;
  static constexpr int max_code = 15;

  SLUICE_INLINE explicit UnpackIq3S(const std::byte* stored) : StripOf(stored) {
    join_indices<Isa, 1, 1>(block->indices, block->ninth_bits, indices);
    scales[0] = odd_multiples<Isa>(eight_fields<4>(block->scale_nibbles), Isa::splat_half(block->scale));
  }

  template <int i>
  SLUICE_INLINE U8x32 codes() const {
    return Isa::gather(iq3_s_grid.entries, indices + 8 * i);
  }

  SLUICE_INLINE uint32_t signs(int i) const { return load<uint32_t>(block->signs + 4 * i); }

  F32x8 scales[1];
  alignas(32) uint16_t indices[64];
};

template <class Isa>
struct UnpackIq2Xxs : GridBlock, StripOf<BlockIq2Xxs>, SevenSigns {
  static constexpr int group_weights = 32;
  static constexpr int max_code = 43;

  SLUICE_INLINE explicit UnpackIq2Xxs(const std::byte* stored) : StripOf(stored) {
    const auto words = bits_as<U32x8>(
        __builtin_shufflevector(load<F32x8>(block->groups), load<F32x8>(block->groups + 4), 1, 3, 5, 7, 9, 11, 13, 15));
    set_signs(spread_sevens(words));
    scales[0] = odd_multiples<Isa>(words >> 28, Isa::splat_half(block->scale) * 0.125F);
  }

  template <int i>
  SLUICE_INLINE U8x32 codes() const {
    return Isa::gather(iq2_xxs_grid.entries, block->groups[i].indices);
  }

  F32x8 scales[1];
};

// What IQ2_XS and IQ2_S share: sixteen scales in nibbles, and indices of more than a byte.
template <class Isa, class Block, const auto& grid>
struct LargeIq2Grid : GridBlock, StripOf<Block> {
  static constexpr int group_weights = 16;
  static constexpr int max_code = 43;

  SLUICE_INLINE explicit LargeIq2Grid(const std::byte* stored) : LargeIq2Grid::StripOf(stored) {
    const F32x8 unit = Isa::splat_half(this->block->scale) * 0.125F;
    for (int half = 0; half < 2; ++half) {
      const auto nibbles = load<uint32_t>(this->block->scale_nibbles + 4 * half);
      scales[half] = odd_multiples<Isa>(eight_fields_in_dot_order<4>(nibbles), unit);
    }
  }

  template <int i>
  SLUICE_INLINE U8x32 codes() const {
    return Isa::gather(grid.entries, indices + 4 * i);
  }

  F32x8 scales[2];
  alignas(32) uint16_t indices[32];
};

template <class Isa>
struct UnpackIq2Xs : LargeIq2Grid<Isa, BlockIq2Xs, iq2_xs_grid>, SevenSigns {
  SLUICE_INLINE explicit UnpackIq2Xs(const std::byte* stored) : UnpackIq2Xs::LargeIq2Grid(stored) {
    const auto first = load<U16x16>(stored + offsetof(BlockIq2Xs, entries));
    const auto last = load<U16x16>(stored + offsetof(BlockIq2Xs, entries) + sizeof first);
    store(this->indices, first & 511);
    store(this->indices + 16, last & 511);
    keep_in_memory(this->indices);
    set_signs(bits_as<U32x8>(Isa::narrow(first >> 9, last >> 9)));
  }
};

template <class Isa>
struct UnpackIq2S : LargeIq2Grid<Isa, BlockIq2S, iq2_s_grid> {
  SLUICE_INLINE explicit UnpackIq2S(const std::byte* stored) : UnpackIq2S::LargeIq2Grid(stored) {
    join_indices<Isa, 2, 2>(this->block->indices, this->block->top_bits, this->indices);
  }

  SLUICE_INLINE uint32_t signs(int i) const { return load<uint32_t>(this->block->signs + 4 * i); }
};

template <class Isa>
struct UnpackIq1S : GridBlock, StripOf<BlockIq1S> {
  static constexpr int group_weights = 32;
  static constexpr int max_code = 8;

  SLUICE_INLINE explicit UnpackIq1S(const std::byte* stored) : StripOf(stored) {
    const std::byte* groups = stored + offsetof(BlockIq1S, groups);
    join_indices<Isa, 3, 3>(block->indices, groups, indices);
    // Widening a bfloat16 puts each word at the top of a lane, where a float has its sign.
    const auto words = bits_as<U32x8>(load_floats<Isa, F32x8>(reinterpret_cast<const Bfloat16*>(groups)));
    const auto shifts = bits_as<F32x8>((words & 0x80000000) | bits_as<uint32_t>(0.5F));
    scales[0] = odd_multiples<Isa>(words >> 28 & 7, Isa::splat_half(block->scale) * 0.25F);
    offsets[0] = scales[0] * (shifts - 4);
  }

  template <int i>
  SLUICE_INLINE U8x32 codes() const {
    return Isa::gather(iq1_codes.entries, indices + 4 * i);
  }

  F32x8 scales[1];
  F32x8 offsets[1];
  alignas(32) uint16_t indices[32];
};

// The offset stands for a shift of -1/8, and a code is raised by a quarter where the shift is 1/8.
template <class Isa>
struct UnpackIq1M : GridBlock, StripOf<BlockIq1M>, SixteenGroups<Isa> {
  static constexpr int max_code = 9;

  SLUICE_INLINE explicit UnpackIq1M(const std::byte* stored) : StripOf(stored) {
    join_indices<Isa, 3, 4>(block->indices, block->top_nibbles, indices);
    const U16x16 nibbles = ~Isa::extend_bytes(block->top_nibbles);
    store(raises, (nibbles >> 3 & 1) | (nibbles << 1 & 0x100));
    keep_in_memory(raises);

    // The multiplication moves each word's top nibble to the top 16 bits, in order, and no two partial products meet.
    const auto words = load<uint64_t>(stored + offsetof(BlockIq1M, scales));
    const auto scale = static_cast<Half>((words & 0xF000F000F000F000) * 0x1001001001 >> 48);
    const F32x8 unit = Isa::splat_half(scale) * 0.25F;
    for (int half = 0; half < 2; ++half) {
      const auto copies = splat<U32x8>(load<uint32_t>(stored + offsetof(BlockIq1M, scales) + 4 * half));
      this->scales[half] = odd_multiples<Isa>(copies >> U32x8{0, 6, 16, 22, 3, 9, 19, 25} & 7, unit);
      this->offsets[half] = this->scales[half] * -4.5F;
    }
  }

  template <int i>
  SLUICE_INLINE U8x32 codes() const {
    return Isa::gather(iq1_codes.entries, indices + 4 * i) + Isa::repeat_bytes(raises[i]);
  }

  alignas(32) uint16_t indices[32];
  uint32_t raises[strip_groups];  // a byte for each index
};

}  // namespace sluice::cpu
