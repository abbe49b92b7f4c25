// The primitives of AVX-512 with VNNI, which multiplies four unsigned bytes by four signed ones straight into 32 bits.
#pragma once

#include "cpu/isa/x86.h"
#include "cpu/kernels.h"

namespace sluice::cpu {

using F32x16 = float __attribute__((vector_size(64)));
using U32x16 = uint32_t __attribute__((vector_size(64)));

struct Avx512 : X86 {
  using Floats = F32x16;
  using Ints = int32_t __attribute__((vector_size(64)));
  using Partial = Ints;
  static constexpr int lanes = 16;
  static constexpr int tile_vectors = 2;
  static constexpr int code_tokens = 6;
  static constexpr int float_tokens = 8;
  static constexpr bool unsigned_bytes = true;

  using X86::widen;

  SLUICE_INLINE static void widen(const Float16* from, Floats& to) { to = _mm512_cvtph_ps(load<__m256i>(from)); }

  SLUICE_INLINE static void widen(const Bfloat16* from, Floats& to) {
    to = bits_as<Floats>(_mm512_slli_epi32(_mm512_cvtepu16_epi32(load<__m256i>(from)), 16));
  }

  SLUICE_INLINE static void widen(const E4m3* from, Floats& to) {
    const auto extended = bits_as<U16x16>(_mm256_cvtepi8_epi16(load<__m128i>(from)));
    to = _mm512_cvtph_ps(bits_as<__m256i>(extended << 7 & 0xBFFF));
  }

  SLUICE_INLINE static U8x32 add_16_where(U8x32 bytes, uint32_t bits) {
    const auto all = bits_as<__m256i>(bytes);
    return bits_as<U8x32>(_mm256_mask_add_epi8(all, bits, all, _mm256_set1_epi8(16)));
  }

  SLUICE_INLINE static U8x32 negate_where(U8x32 bytes, uint32_t bits) {
    const auto all = bits_as<__m256i>(bytes);
    return bits_as<U8x32>(_mm256_mask_sub_epi8(all, bits, __m256i{}, all));
  }

  static constexpr int partial_steps(int /*max_code*/) { return group_size / 4; }
  static constexpr int code_limit(int /*max_code*/) { return 255; }

  template <int max_code>
  SLUICE_INLINE static Partial accumulate(Partial partial, Ints weights, Ints activations) {
    return bits_as<Partial>(
        _mm512_dpbusd_epi32(bits_as<__m512i>(partial), bits_as<__m512i>(weights), bits_as<__m512i>(activations)));
  }

  SLUICE_INLINE static Ints total(Partial partial) { return partial; }

  // In each half, the sums of a's two pairs of words and then of b's. Words that fit 16 bits take two steps, not three.
  SLUICE_INLINE static I32x8 add_neighbours(I32x8 a, I32x8 b) {
    const __m256i narrowed = _mm256_packs_epi32(bits_as<__m256i>(a), bits_as<__m256i>(b));
    return bits_as<I32x8>(_mm256_madd_epi16(narrowed, _mm256_set1_epi16(1)));
  }

  template <int max_code>
  SLUICE_INLINE static I32x8 dot_four(const U8x32 (&weights)[4], const U8x32 (&activations)[4]) {
    const auto dot = [&](int i) __attribute__((always_inline)) {
      return bits_as<I32x8>(
          _mm256_dpbusd_epi32(__m256i{}, bits_as<__m256i>(weights[i]), bits_as<__m256i>(activations[i])));
    };
    if constexpr (max_code * 127 * 8 <= INT16_MAX) {
      return add_neighbours(add_neighbours(dot(0), dot(1)), add_neighbours(dot(2), dot(3)));
    } else if constexpr (max_code * 127 * 4 <= INT16_MAX) {
      const auto ab = bits_as<F32x8>(add_neighbours(dot(0), dot(1)));
      const auto cd = bits_as<F32x8>(add_neighbours(dot(2), dot(3)));
      return bits_as<I32x8>(_mm256_shuffle_ps(ab, cd, 0b10'00'10'00)) +
             bits_as<I32x8>(_mm256_shuffle_ps(ab, cd, 0b11'01'11'01));
    } else {
      return fold_pairs(fold_words(dot(0), dot(1)), fold_words(dot(2), dot(3)));
    }
  }
};

}  // namespace sluice::cpu
