// The 256-bit conversions that AVX2 and AVX-512 share.
#pragma once

// GCC 12 mistakes the deliberately undefined vectors in its own AVX-512 header for ours.
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include "cpu/kernels/vectors.h"

namespace sluice::cpu {

struct X86 {
  template <class Vector>
  SLUICE_INLINE static void hold(Vector& vector) {
    asm volatile("" : "+v"(vector));
  }

  // Two steps of summing four vectors of 32-bit words into one, in which word g of each half is the sum of that half
  // of vector g. `Lanes` says how to add: a word may be a pair of 16-bit sums.
  template <class Lanes>
  SLUICE_INLINE static Lanes fold_words(Lanes a, Lanes b) {
    const auto x = bits_as<__m256i>(a);
    const auto y = bits_as<__m256i>(b);
    return bits_as<Lanes>(_mm256_unpacklo_epi32(x, y)) + bits_as<Lanes>(_mm256_unpackhi_epi32(x, y));
  }

  template <class Lanes>
  SLUICE_INLINE static Lanes fold_pairs(Lanes ab, Lanes cd) {
    const auto x = bits_as<__m256i>(ab);
    const auto y = bits_as<__m256i>(cd);
    return bits_as<Lanes>(_mm256_blend_epi32(x, y, 0xCC)) + bits_as<Lanes>(_mm256_alignr_epi8(y, x, 8));
  }

  SLUICE_INLINE static void widen(const Float16* from, F32x8& to) { to = _mm256_cvtph_ps(load<__m128i>(from)); }

  SLUICE_INLINE static void widen(const Bfloat16* from, F32x8& to) {
    to = bits_as<F32x8>(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load<__m128i>(from)), 16));
  }

  // Eight signed bytes.
  SLUICE_INLINE static F32x8 widen_bytes(uint64_t bytes) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(static_cast<int64_t>(bytes))));
  }

  SLUICE_INLINE static F32x8 splat_half(uint16_t half) {
    return _mm256_cvtph_ps(_mm_set1_epi16(static_cast<int16_t>(half)));
  }

  SLUICE_INLINE static U16x8 narrow(F32x8 floats) {
    return bits_as<U16x8>(_mm256_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT));
  }

  SLUICE_INLINE static U8x32 narrow(const I32x8 (&codes)[4]) {
    // The packing instructions work within each half of a vector, which leaves the 32-bit words interleaved.
    const auto words =
        bits_as<I32x8>(_mm256_packs_epi16(_mm256_packs_epi32(bits_as<__m256i>(codes[0]), bits_as<__m256i>(codes[1])),
                                          _mm256_packs_epi32(bits_as<__m256i>(codes[2]), bits_as<__m256i>(codes[3]))));
    return bits_as<U8x32>(__builtin_shufflevector(words, words, 0, 4, 1, 5, 2, 6, 3, 7));
  }
};

}  // namespace sluice::cpu
