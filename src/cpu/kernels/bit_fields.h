// Moves that pick the fields of quantised blocks apart, many at a time.
#pragma once

#include <bit>
#include <cstddef>
#include <type_traits>

#include "cpu/kernels.h"
#include "cpu/kernels/vectors.h"

namespace sluice::cpu {

// The `count` bits of each byte from bit `from` on, moved to bit `to`. No instruction set here shifts single bytes
// faster than pairs of them, and the mask removes what crosses over.
template <int from, int count, int to = 0>
SLUICE_INLINE U8x32 move_bits(U8x32 bytes) {
  const auto pairs = bits_as<U16x16>(bytes);
  const U16x16 moved = from >= to ? pairs >> (from >= to ? from - to : 0) : pairs << (from >= to ? 0 : to - from);
  return bits_as<U8x32>(moved) & static_cast<uint8_t>(((1 << count) - 1) << to);
}

// Lane i is the first field of record i. Each load starts so far before its record that the field falls into its lane,
// so a blend puts it there, where an insertion would cost twice as much.
template <class Vector, int record_bytes>
SLUICE_INLINE Vector first_fields(const std::byte* records) {
  auto fields = load<Vector>(records);
  constexpr int field_bytes = sizeof fields[0];
  constexpr int lanes = sizeof fields / field_bytes;
  unroll<lanes - 1>([&]<int i>() __attribute__((always_inline)) {
    const auto next = load<Vector>(records + (i + 1) * (record_bytes - field_bytes));
    fields = shuffle<[](int lane) { return lane == i + 1 ? lanes + lane : lane; }>(fields, next);
  });
  return fields;
}

// Lane i is the i-th field of `bits` bits.
template <int bits>
SLUICE_INLINE U32x8 eight_fields(uint32_t word) {
  return splat<U32x8>(word) >> U32x8{0, 1, 2, 3, 4, 5, 6, 7} * bits & ((1 << bits) - 1);
}

// The same for eight groups of 16, in the order of `dot_place`.
template <int bits>
SLUICE_INLINE U32x8 eight_fields_in_dot_order(uint32_t word) {
  return splat<U32x8>(word) >> U32x8{0, 2, 4, 6, 1, 3, 5, 7} * bits & ((1 << bits) - 1);
}

SLUICE_INLINE U8x16 in_dot_order(U8x16 groups) {
  return __builtin_shufflevector(groups, groups, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15);
}

// Lane i holds, as its byte `place`, the one of sixteen `groups` whose `dot_place` is 8 * half + i.
template <class Isa, int half, int place>
SLUICE_INLINE U32x8 eight_bytes_in_dot_order(const void* groups) {
  constexpr auto sources = from_lanes<U8x32>(
      [](int byte) { return byte % 4 == place ? 8 * half + byte % 16 / 4 * 2 + byte / 16 : no_entry; });
  return bits_as<U32x8>(Isa::look_up(groups, sources));
}

// Joins `count` bytes with the `bits` bits on top of each, which lie `stride` bits apart in the 16-bit words of `top`.
template <class Isa, int bits, int stride, int count>
SLUICE_INLINE void join_indices(const uint8_t* low, const void* top, uint16_t (&indices)[count]) {
  constexpr int in_word = std::bit_floor(16U / stride);
  using Words = std::conditional_t<in_word == 16, uint16_t, std::conditional_t<in_word == 8, uint32_t, uint64_t>>;
  using Copies [[gnu::vector_size(32)]] = Words;
  // A multiplication is the one way to shift each 16-bit lane by its own count.
  constexpr auto raise = from_lanes<U16x16>([](int lane) { return 1 << (16 - bits - lane % in_word * stride); });
  unroll<count / 16>([&]<int i>() __attribute__((always_inline)) {
    const auto copies = bits_as<U16x16>(splat<Copies>(load<Words>(static_cast<const Words*>(top) + i)));
    const U16x16 words = shuffle<[](int lane) { return lane / 8 * 8 + lane / in_word; }>(copies, copies);
    store(indices + 16 * i,
          Isa::extend_bytes(low + 16 * i) | (words * raise >> (8 - bits) & uint16_t{((1 << bits) - 1) << 8}));
  });
  keep_in_memory(indices);
}

// Gives each byte of seven sign bits the eighth, which makes the number of set bits even.
SLUICE_INLINE U32x8 with_eighth_signs(U32x8 sevens) {
  U32x8 parity = sevens ^ sevens << 4;
  parity ^= parity << 2;
  parity ^= parity << 1;
  return sevens | (parity & 0x80808080);
}

// The low 28 bits of each lane, seven to a byte.
SLUICE_INLINE U32x8 spread_sevens(U32x8 words) {
  const U32x8 fourteens = (words & 0x3FFF) | (words << 2 & 0x3FFF0000);
  return fourteens + (fourteens & 0x3F803F80);
}

}  // namespace sluice::cpu
