// Q4_K and Q6_K for kernels/multiply_dealt.h in AVX2.
//
// Q4_K has one group in each of eight lanes. Its bytes are dealt before their nibbles are parted, which halves the
// shuffles. Sums stay in 16 bits until one multiplication both widens them and applies their group's scale, and no
// scale passes through a scalar register.
#pragma once

#include "cpu/isa/avx2.h"
#include "cpu/kernels/multiply_dealt.h"

namespace sluice::cpu {

constexpr int group_in_lane(int lane) { return lane % 2 * 4 + lane / 2; }

struct Avx2DealtQ4K {
  using Floats = F32x8;
  static constexpr TensorType type = TensorType::q4_k;
  static constexpr int bytes = sizeof(BlockQ4K);
  static constexpr int most_tokens = 4;
  static constexpr int least_tiled_tokens = 9;
  static constexpr bool prefetches_pages() { return false; }

  struct Input {
    U8x32 codes[2][4];  // for the low nibbles, and for the high ones
    F32x8 scales;
    F32x8 sums;
  };

  // Four runs of 32 bytes as four vectors, each with eight bytes of runs 0, 2, 1 and 3.
  template <int stride>
  SLUICE_INLINE static void deal_runs(const void* runs, U8x32 (&dealt)[4]) {
    // One half of a run, and the other half of the next. Where those two touch, a single load does.
    const auto halves = [runs](int run, int at) __attribute__((always_inline)) {
      const std::byte* first = static_cast<const std::byte*>(runs) + run * stride + at;
      const std::byte* second = first + stride + 16 - 2 * at;
      return second == first + 16 ? load<__m256i>(first)
                                  : _mm256_set_m128i(load<__m128i>(second), load<__m128i>(first));
    };
    for (int i = 0; i < 2; ++i) {
      dealt[2 * i] = bits_as<U8x32>(_mm256_unpacklo_epi64(halves(0, 16 * i), halves(2, 16 * i)));
      dealt[2 * i + 1] = bits_as<U8x32>(_mm256_unpackhi_epi64(halves(0, 16 * i), halves(2, 16 * i)));
    }
  }

  SLUICE_INLINE static void deal(const Strip& from, Input& to) {
    deal_runs<2 * group_size>(from.codes, to.codes[0]);
    deal_runs<2 * group_size>(from.codes + group_size, to.codes[1]);
    const auto scales = load<F32x8>(from.scales);
    const auto sums = load<F32x8>(from.sums_of_32);
    to.scales = shuffle<[](int lane) { return group_in_lane(lane); }>(scales, scales) * 0x1p-4F;
    to.sums = shuffle<[](int lane) { return group_in_lane(lane); }>(sums, sums) * -0x1p-4F;
  }

  SLUICE_INLINE explicit Avx2DealtQ4K(const std::byte* stored) {
    constexpr auto of_fields = [](uint32_t FieldPieces::* part) consteval {
      return from_lanes<U16x16>([part](int i) { return pieces_of(group_in_lane(i / 2), i % 2 == 1).*part; });
    };
    constexpr U16x16 sources = of_fields(&FieldPieces::sources);
    constexpr U16x16 masks = of_fields(&FieldPieces::masks);
    constexpr U16x16 factors = of_fields(&FieldPieces::factors);
    const U16x16 pieces = bits_as<U16x16>(Avx2::look_up(stored, bits_as<U8x32>(sources))) & masks;
    const U16x16 fields = Avx2::pairs<255>(pieces, factors);
    const F32x8 units = _mm256_cvtph_ps(_mm_set1_epi32(load<int32_t>(stored)));
    group_scales = shuffle<[](int i) { return i / 2 * 2; }>(fields, fields);
    scales = _mm256_moveldup_ps(units);
    offsets = Avx2::to_floats(bits_as<U32x8>(fields) >> 16) * _mm256_movehdup_ps(units);
    deal_runs<32>(reinterpret_cast<const BlockQ4K*>(stored)->nibbles, nibbles);
  }

  SLUICE_INLINE void add_to(F32x8 (&sums)[2], const Input& x) const {
    sums[0] += dots(x) * (scales * x.scales);
    sums[1] += offsets * x.sums;
  }

  SLUICE_INLINE F32x8 dots(const Input& x) const {
    U16x16 low{};
    U16x16 high{};
    for (int i = 0; i < 4; ++i) {
      low += Avx2::pairs<15>(move_bits<0, 4>(nibbles[i]), x.codes[0][i]);
      high += Avx2::pairs<15>(move_bits<4, 4>(nibbles[i]), x.codes[1][i]);
    }
    const auto words = [&]<int choice>() __attribute__((always_inline)) {
      return bits_as<U16x16>(_mm256_shuffle_ps(bits_as<F32x8>(low), bits_as<F32x8>(high), choice));
    };
    const U16x16 sums = words.operator()<0b10'00'10'00>() + words.operator()<0b11'01'11'01>();
    return _mm256_cvtepi32_ps(_mm256_madd_epi16(bits_as<__m256i>(sums), bits_as<__m256i>(group_scales)));
  }

  U8x32 nibbles[4];
  U16x16 group_scales;
  F32x8 scales;
  F32x8 offsets;
};

// Dealing Q6_K's sixteen groups to eight lanes would save nothing. But unpacking is half its work, and tokens share
// that.
struct Avx2DealtQ6K : UnpackQ6K<Avx2> {
  using Floats = F32x8;
  using Input = Strip;
  using UnpackQ6K::UnpackQ6K;
  static constexpr TensorType type = TensorType::q6_k;
  static constexpr int most_tokens = 4;
  static constexpr int least_tiled_tokens = 9;
  static constexpr bool prefetches_pages() { return false; }

  SLUICE_INLINE static void deal(const Strip& from, Strip& to) { to = from; }
  SLUICE_INLINE void add_to(F32x8 (&sums)[2], const Strip& x) const { add_strip<Avx2>(*this, x, sums); }
};

}  // namespace sluice::cpu
