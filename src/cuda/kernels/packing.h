// How the low-bit types lie in a strip. They differ only in two sizes, so one piece of code stores and loads them all.
//
// A round is the rows' headers and then its two steps. A step is planes of one field for each slot: first words, then
// two bytes, then one byte, as far as the group's size calls for them. So a warp's loads are aligned and contiguous.
#pragma once

#include <vector_types.h>

#include <cstddef>
#include <cstdint>

#include "format/tensor_type.h"

namespace sluice::cuda {

// One for each group of 32 columns in a step of a strip: slot = 4 * row + the group's place in the step.
inline constexpr int step_slots = 64;
inline constexpr int most_packed_words = 6;

// One group in registers. The fields that its type lacks are zero.
struct Packed {
  uint32_t words[most_packed_words] = {};
  uint32_t two_bytes = 0;
  uint32_t one_byte = 0;
  uint32_t header = 0;  // what the row's eight groups of a round share: one or two halves
};

struct Packing {
  int group_bytes = 0;  // 0 for a type that is not packed like this
  int header_bytes = 0;

  constexpr int step_bytes() const { return step_slots * group_bytes; }
  constexpr int headers_bytes() const { return step_slots / 4 * header_bytes; }
  // Of the first `steps` of a strip.
  constexpr int bytes(int steps) const { return steps * step_bytes() + (steps + 1) / 2 * headers_bytes(); }

  // Calls visit(value, offset, Field{}) for each field that the type has, with the offset from the strip's start.
  template <class Visit>
  __device__ __forceinline__ void for_each_field(Packed& packed, unsigned step, unsigned slot, Visit visit) const {
    const unsigned round = step / 2 * bytes(2);
    const unsigned planes = round + headers_bytes() + step % 2 * step_bytes();
    for (int i = 0; i < most_packed_words; ++i) {
      if (4 * (i + 1) <= group_bytes) {
        visit(packed.words[i], planes + 4 * (i * step_slots + slot), uint32_t{});
      }
    }
    if ((group_bytes & 2) != 0) {
      visit(packed.two_bytes, planes + (group_bytes & ~3) * step_slots + 2 * slot, uint16_t{});
    }
    if ((group_bytes & 1) != 0) {
      visit(packed.one_byte, planes + (group_bytes - 1) * step_slots + slot, uint8_t{});
    }
    if (header_bytes == 2) {
      visit(packed.header, round + slot / 4 * 2, uint16_t{});
    }
    if (header_bytes == 4) {
      visit(packed.header, round + slot / 4 * 4, uint32_t{});
    }
  }

  __device__ __forceinline__ void store(std::byte* strip, unsigned step, unsigned slot, Packed packed) const {
    for_each_field(packed, step, slot, [&]<class Field>(uint32_t value, unsigned offset, Field) {
      *reinterpret_cast<Field*>(strip + offset) = static_cast<Field>(value);
    });
  }

  __device__ __forceinline__ Packed load(const std::byte* strip, unsigned step, unsigned slot) const {
    Packed packed;
    for_each_field(packed, step, slot, [&]<class Field>(uint32_t& value, unsigned offset, Field) {
      value = *reinterpret_cast<const Field*>(strip + offset);
    });
    return packed;
  }
};

// low_bit.h says what the bytes hold. Groups take whole bytes, so Q3_K, IQ4_XS, IQ3_S and IQ1_M grow by 1 to 4%.
constexpr Packing packing_of(TensorType type) {
  switch (type) {
    case TensorType::q5_1:
      return {24, 0};
    case TensorType::q4_1:
    case TensorType::nvfp4:
      return {20, 0};
    case TensorType::iq4_nl:
      return {18, 0};
    case TensorType::iq4_xs:
      return {17, 2};
    case TensorType::q3_k:
    case TensorType::iq3_s:
      return {14, 2};
    case TensorType::iq3_xxs:
      return {12, 2};
    case TensorType::q2_k:
      return {10, 4};
    case TensorType::iq2_s:
      return {10, 2};
    case TensorType::iq2_xs:
      return {9, 2};
    case TensorType::iq2_xxs:
      return {8, 2};
    case TensorType::iq1_m:
      return {7, 2};
    case TensorType::iq1_s:
      return {6, 2};
    default:
      return {};
  }
}

}  // namespace sluice::cuda
