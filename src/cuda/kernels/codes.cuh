// A group's integer codes, in registers and in a strip, and how they become halves.
#pragma once

#include "cuda/kernels/primitives.cuh"

namespace sluice::cuda {

// A bare code is a subnormal half: its face value times this.
inline constexpr float code_unit = 0x1p-24F;

// 32 unsigned codes. No integer is ever converted: a code is masked into the mantissa of a half whose exponent gives
// it its face value, two at a time. So the codes of a pair lie 16 bits apart, and one shift serves two pairs: the
// first is read at bit 0 under the exponent of 1024, the second at bit 4 under that of 64.
template <int bits>
struct Codes {
  uint32_t words[bits];  // bytes, or four words of nibbles and then the bits on top of them

  static constexpr int top_bits = bits == 8 ? 0 : bits - 4;

  // Where the top bits of pairs 2i and 2i + 1 lie: the second's are four bits above the first's.
  static constexpr int top_word(int i) { return 4 + i * top_bits / 8; }
  static constexpr int top_shift(int i) { return i * top_bits % 4 + i * top_bits / 4 % 2 * 8; }

  template <class CodeAt>
  __device__ static Codes from(CodeAt code_at) {
    Codes codes{};
#pragma unroll
    for (int i = 0; i < group_columns; ++i) {
      const uint32_t code = code_at(i);
      const int pair = i / 2;
      if constexpr (bits == 8) {
        codes.words[i / 4] |= code << (i % 4 * 8);
      } else {
        codes.words[pair / 4] |= (code & 15) << (pair % 4 * 4 + i % 2 * 16);
      }
      if constexpr (top_bits > 0) {
        codes.words[top_word(pair / 2)] |= code >> 4 << (top_shift(pair / 2) + pair % 2 * 4 + i % 2 * 16);
      }
    }
    return codes;
  }

  // Codes 2 * index and 2 * index + 1, as the mantissas under `exponents`.
  __device__ __forceinline__ uint32_t under(int index, uint32_t exponents) const {
    const int second = index % 2;
    if constexpr (bits == 8) {
      return __byte_perm(words[index / 2], exponents, second ? 0x5352 : 0x5150);
    } else {
      uint32_t merged = mask_and_merge(words[index / 4] >> (index / 2 % 2 * 8), 0x000F000F << (4 * second), exponents);
      if constexpr (top_bits > 0) {
        const uint32_t word = words[top_word(index / 2)];
        const int shift = top_shift(index / 2) - 4;
        const uint32_t mask = ((1 << top_bits) - 1) * 0x00100010 << (4 * second);
        merged = mask_and_merge(shift < 0 ? word << -shift : word >> shift, mask, merged);
      }
      return merged;
    }
  }

  // The same two, less `zero`: exactly.
  __device__ __forceinline__ half2 pair(int index, int zero) const {
    const bool raised = bits < 8 && index % 2 == 1;
    const uint32_t exponents = raised ? 0x54005400 : 0x64006400;
    return __hsub2(as_halves(under(index, exponents)), as_halves(exponents + zero * (raised ? 0x100010 : 0x10001)));
  }

  __device__ __forceinline__ Eight bare(int part) const {
    return {under(4 * part, 0), under(4 * part + 1, 0), under(4 * part + 2, 0), under(4 * part + 3, 0)};
  }

  // From products with the even and with the odd bare pairs: the one with code - zero.
  __device__ __forceinline__ static float join(float even, float odd, int zero, float input_sum) {
    const float product = fmaf(odd, bits < 8 ? 1.0F / 16 : 1, even);
    return zero == 0 ? product : fmaf(input_sum, -zero, product);
  }

  // weight(code - zero) for each code of one Eight.
  template <class Weight>
  __device__ __forceinline__ Eight unpack(int part, int zero, Weight weight) const {
    return {as_bits(weight(pair(4 * part, zero))), as_bits(weight(pair(4 * part + 1, zero))),
            as_bits(weight(pair(4 * part + 2, zero))), as_bits(weight(pair(4 * part + 3, zero)))};
  }
};

// The codes of one step: every slot's first four words, then every slot's others.
template <int bits>
struct alignas(16) CodePlanes {
  uint32_t words[bits * step_slots];

  __device__ void store(int slot, const Codes<bits>& codes) {
#pragma unroll
    for (int i = 0; i < bits; ++i) {
      words[i < 4 ? 4 * slot + i : 4 * step_slots + (bits - 4) * slot + i - 4] = codes.words[i];
    }
  }

  __device__ __forceinline__ Codes<bits> load(int slot) const {
    const uint4 first = reinterpret_cast<const uint4*>(words)[slot];
    const uint32_t* others = words + 4 * step_slots;
    if constexpr (bits == 4) {
      return {first.x, first.y, first.z, first.w};
    } else if constexpr (bits == 5) {
      return {first.x, first.y, first.z, first.w, others[slot]};
    } else if constexpr (bits == 6) {
      const uint2 rest = reinterpret_cast<const uint2*>(others)[slot];
      return {first.x, first.y, first.z, first.w, rest.x, rest.y};
    } else {
      const uint4 rest = reinterpret_cast<const uint4*>(others)[slot];
      return {first.x, first.y, first.z, first.w, rest.x, rest.y, rest.z, rest.w};
    }
  }
};

}  // namespace sluice::cuda
