// The primitives of AVX2, whose byte products come in pairs of 16 bits and must be widened before they overflow.
#pragma once

#include <bit>

#include "cpu/isa/x86.h"

namespace sluice::cpu {

struct Avx2 : X86 {
  using Floats = F32x8;
  using Ints = I32x8;
  using Partial = U16x16;
  static constexpr int lanes = 8;
  static constexpr int tile_vectors = 2;
  static constexpr int code_tokens = 3;
  static constexpr int float_tokens = 6;
  static constexpr bool unsigned_bytes = false;

  static constexpr int partial_steps(int max_code) {
    return max_code == signed_codes ? 1 : INT16_MAX / (2 * 127 * max_code);
  }

  static constexpr int code_limit(int max_code) {
    return max_code == signed_codes ? signed_codes : static_cast<int>(std::bit_ceil((max_code | 15) + 1U)) - 1;
  }

  static constexpr auto own_bits = from_lanes<U8x32>([](int lane) { return 1 << lane % 8; });

  SLUICE_INLINE static U8x32 add_16_where(U8x32 bytes, uint32_t bits) {
    // A clear bit makes its 16 a 0. The eighth is a sign, so its 16 starts out negative.
    constexpr auto sixteens = from_lanes<U8x32>([](int lane) { return lane % 8 == 7 ? -16 : 16; });
    const U8x32 set = repeat_bytes(bits) & own_bits;
    return bytes + bits_as<U8x32>(_mm256_sign_epi8(bits_as<__m256i>(sixteens), bits_as<__m256i>(set)));
  }

  SLUICE_INLINE static U8x32 negate_where(U8x32 bytes, uint32_t bits) {
    // The addition carries a set bit into its byte's sign, and leaves no byte 0, which would clear the result.
    constexpr auto carries = from_lanes<U8x32>([](int lane) { return lane % 8 == 7 ? 1 : 128 - (1 << lane % 8); });
    const U8x32 signs = (repeat_bytes(bits) & own_bits) + carries;
    return bits_as<U8x32>(_mm256_sign_epi8(bits_as<__m256i>(bytes), bits_as<__m256i>(signs)));
  }

  template <int max_code, class Bytes>
  SLUICE_INLINE static Partial pairs(Bytes weights, Bytes activations) {
    auto w = bits_as<__m256i>(weights);
    auto x = bits_as<__m256i>(activations);
    if constexpr (max_code == signed_codes) {
      // The first operand must be unsigned, so its signs move to the second.
      x = _mm256_sign_epi8(x, w);
      w = _mm256_abs_epi8(w);
    }
    return bits_as<Partial>(_mm256_maddubs_epi16(w, x));
  }

  template <int max_code>
  SLUICE_INLINE static Partial accumulate(Partial partial, Ints weights, Ints activations) {
    partial += pairs<max_code>(weights, activations);
    // Left free, the compiler reorders the additions into a tree and runs out of registers.
    hold(partial);
    return partial;
  }

  SLUICE_INLINE static Ints total(Partial partial) {
    return bits_as<Ints>(_mm256_madd_epi16(bits_as<__m256i>(partial), _mm256_set1_epi16(1)));
  }

  template <int max_code>
  SLUICE_INLINE static I32x8 dot_four(const U8x32 (&weights)[4], const U8x32 (&activations)[4]) {
    Partial p[4];
    for (int i = 0; i < 4; ++i) {
      p[i] = pairs<max_code>(weights[i], activations[i]);
    }
    if constexpr (partial_steps(max_code) >= 4) {
      return total(fold_pairs(fold_words(p[0], p[1]), fold_words(p[2], p[3])));
    } else if constexpr (partial_steps(max_code) >= 2) {
      return fold_pairs(total(fold_words(p[0], p[1])), total(fold_words(p[2], p[3])));
    } else {
      return fold_pairs(fold_words(total(p[0]), total(p[1])), fold_words(total(p[2]), total(p[3])));
    }
  }
};

}  // namespace sluice::cpu
