// The 256-bit conversions and look-ups that AVX2 and AVX-512 share.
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

  SLUICE_INLINE static void widen(const E4m3* from, F32x8& to) {
    const auto extended = bits_as<U16x8>(_mm_cvtepi8_epi16(_mm_loadu_si64(from)));
    to = _mm256_cvtph_ps(bits_as<__m128i>(extended << 7 & 0xBFFF));
  }

  SLUICE_INLINE static F32x8 to_floats(U32x8 numbers) { return _mm256_cvtepi32_ps(bits_as<__m256i>(numbers)); }

  // The first eight bytes, as signed.
  SLUICE_INLINE static F32x8 widen_bytes(U8x16 bytes) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(bits_as<__m128i>(bytes)));
  }

  SLUICE_INLINE static U16x16 extend_bytes(const uint8_t* bytes) {
    return bits_as<U16x16>(_mm256_cvtepu8_epi16(load<__m128i>(bytes)));
  }

  SLUICE_INLINE static F32x8 load_twice(const void* from) {
    return _mm256_broadcast_ps(static_cast<const __m128*>(from));
  }

  SLUICE_INLINE static U8x32 spread_nibbles(const uint8_t* nibbles) {
    return bits_as<U8x32>(bits_as<U32x8>(load_twice(nibbles)) >> U32x8{0, 0, 0, 0, 4, 4, 4, 4}) & 15;
  }

  SLUICE_INLINE static U8x32 look_up(const void* table, U8x32 indices) {
    const __m256i twice = _mm256_broadcastsi128_si256(load<__m128i>(table));
    return bits_as<U8x32>(_mm256_shuffle_epi8(twice, bits_as<__m256i>(indices)));
  }

  // A broadcast from memory is only a load, and a blend runs on any port. The gather instructions are slower than that
  // on AMD's processors, and on Intel's that have the microcode against Downfall.
  template <class Entry, class Index>
  SLUICE_INLINE static U8x32 gather(const Entry* table, const Index* indices) {
    using Entries [[gnu::vector_size(32)]] = Entry;
    constexpr int words = sizeof(Entry) / 4;
    auto all = bits_as<__m256i>(splat<Entries>(table[indices[0]]));
    unroll<8 / words - 1>([&]<int i>() __attribute__((always_inline)) {
      const auto next = bits_as<__m256i>(splat<Entries>(table[indices[i + 1]]));
      all = _mm256_blend_epi32(all, next, ((1 << words) - 1) << (i + 1) * words);
    });
    return bits_as<U8x32>(all);
  }

  SLUICE_INLINE static U8x32 repeat_bytes(uint32_t word) {
    const auto copies = bits_as<U8x32>(splat<U32x8>(word));
    return shuffle<[](int lane) { return lane / 16 * 16 + lane / 8; }>(copies, copies);
  }

  SLUICE_INLINE static F32x8 splat_half(uint16_t half) {
    return _mm256_cvtph_ps(_mm_set1_epi16(static_cast<int16_t>(half)));
  }

  SLUICE_INLINE static U16x8 narrow(F32x8 floats) {
    return bits_as<U16x8>(_mm256_cvtps_ph(floats, _MM_FROUND_TO_NEAREST_INT));
  }

  // Numbers below 256.
  SLUICE_INLINE static U8x32 narrow(U16x16 first, U16x16 last) {
    const __m256i interleaved = _mm256_packus_epi16(bits_as<__m256i>(first), bits_as<__m256i>(last));
    return bits_as<U8x32>(_mm256_permute4x64_epi64(interleaved, 0b11'01'10'00));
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
