// NEON with the dot product of Armv8.2, which multiplies signed bytes. A portable 256-bit vector is two registers.
#include <arm_neon.h>

#include "cpu/kernels/encoder.h"
#include "cpu/kernels/recurrent.h"
#include "cpu/kernels/table.h"

namespace sluice::cpu {
namespace {

template <class Register>
struct Two {
  Register low;
  Register high;
};

// Between a vector and its two registers. A cast would have GCC copy them through the stack.
template <class Register, class Vector>
SLUICE_INLINE Two<Register> split(const Vector& vector) {
  const auto* bytes = reinterpret_cast<const std::byte*>(&vector);
  return {load<Register>(bytes), load<Register>(bytes + sizeof(Register))};
}

SLUICE_INLINE U8x32 joined(uint8x16_t low, uint8x16_t high) {
  U8x32 both{};
  store(&both, low);
  store(reinterpret_cast<std::byte*>(&both) + sizeof low, high);
  return both;
}

struct Neon {
  using Floats = F32x4;
  using Ints = int32_t __attribute__((vector_size(16)));
  using Partial = Ints;
  static constexpr int lanes = 4;
  static constexpr int tile_vectors = 4;
  static constexpr int code_tokens = 3;
  static constexpr int float_tokens = 5;
  static constexpr bool unsigned_bytes = false;

  SLUICE_INLINE static void widen(const Float16* from, F32x4& to) {
    to = bits_as<F32x4>(vcvt_f32_f16(load<float16x4_t>(from)));
  }

  SLUICE_INLINE static void widen(const Bfloat16* from, F32x4& to) {
    to = bits_as<F32x4>(vshll_n_u16(load<uint16x4_t>(from), 16));
  }

  SLUICE_INLINE static void widen(const E4m3* from, F32x4& to) {
    const int16x8_t shifted = vshll_n_s8(vcreate_s8(load<uint32_t>(from)), 7);
    to = bits_as<F32x4>(vcvt_f32_f16(bits_as<float16x4_t>(bits_as<uint16x4_t>(vget_low_s16(shifted)) & 0xBFFF)));
  }

  template <class Number>
  SLUICE_INLINE static void widen(const Number* from, F32x8& to) {
    Two<F32x4> halves{};
    widen(from, halves.low);
    widen(from + 4, halves.high);
    to = bits_as<F32x8>(halves);
  }

  SLUICE_INLINE static F32x8 to_floats(const U32x8& numbers) {
    const auto halves = split<int32x4_t>(numbers);
    return bits_as<F32x8>(Two<float32x4_t>{vcvtq_f32_s32(halves.low), vcvtq_f32_s32(halves.high)});
  }

  // The first eight bytes, as signed.
  SLUICE_INLINE static F32x8 widen_bytes(U8x16 bytes) {
    const int16x8_t shorts = vmovl_s8(vget_low_s8(bits_as<int8x16_t>(bytes)));
    return bits_as<F32x8>(
        Two<float32x4_t>{vcvtq_f32_s32(vmovl_s16(vget_low_s16(shorts))), vcvtq_f32_s32(vmovl_high_s16(shorts))});
  }

  SLUICE_INLINE static F32x8 splat_half(uint16_t half) {
    const float32x4_t four = vcvt_f32_f16(vreinterpret_f16_u16(vdup_n_u16(half)));
    return bits_as<F32x8>(Two<float32x4_t>{four, four});
  }

  SLUICE_INLINE static U16x8 narrow(F32x8 floats) {
    const auto halves = split<float32x4_t>(floats);
    return bits_as<U16x8>(vcombine_f16(vcvt_f16_f32(halves.low), vcvt_f16_f32(halves.high)));
  }

  // Numbers below 256.
  SLUICE_INLINE static U8x32 narrow(U16x16 first, U16x16 last) {
    const auto a = split<uint8x16_t>(first);
    const auto b = split<uint8x16_t>(last);
    return joined(vuzp1q_u8(a.low, a.high), vuzp1q_u8(b.low, b.high));
  }

  SLUICE_INLINE static U8x32 narrow(const I32x8 (&codes)[4]) {
    const auto eight = [&](int i) {
      const auto halves = split<int32x4_t>(codes[i]);
      return vmovn_s16(vcombine_s16(vmovn_s32(halves.low), vmovn_s32(halves.high)));
    };
    return bits_as<U8x32>(Two<int8x16_t>{vcombine_s8(eight(0), eight(1)), vcombine_s8(eight(2), eight(3))});
  }

  SLUICE_INLINE static U16x16 extend_bytes(const uint8_t* bytes) {
    const uint8x16_t all = vld1q_u8(bytes);
    return bits_as<U16x16>(Two<uint16x8_t>{vmovl_u8(vget_low_u8(all)), vmovl_high_u8(all)});
  }

  SLUICE_INLINE static F32x8 load_twice(const float* from) {
    return bits_as<F32x8>(Two<float32x4_t>{vld1q_f32(from), vld1q_f32(from)});
  }

  SLUICE_INLINE static U8x32 spread_nibbles(const uint8_t* nibbles) {
    const uint8x16_t both = vld1q_u8(nibbles);
    return joined(both & 15, both >> 4);
  }

  SLUICE_INLINE static U8x32 look_up(const void* table, U8x32 indices) {
    const auto entries = load<uint8x16_t>(table);
    const auto halves = split<uint8x16_t>(indices);
    return joined(vqtbl1q_u8(entries, halves.low), vqtbl1q_u8(entries, halves.high));
  }

  template <class Entry, class Index>
  SLUICE_INLINE static U8x32 gather(const Entry* table, const Index* indices) {
    const auto sixteen = [table](const Index* at) __attribute__((always_inline)) {
      if constexpr (sizeof(Entry) == 8) {
        return bits_as<uint8x16_t>(U64x2{table[at[0]], table[at[1]]});
      } else {
        return bits_as<uint8x16_t>(U32x4{table[at[0]], table[at[1]], table[at[2]], table[at[3]]});
      }
    };
    constexpr int entries = 16 / sizeof(Entry);
    return joined(sixteen(indices), sixteen(indices + entries));
  }

  SLUICE_INLINE static U8x32 repeat_bytes(uint32_t word) {
    const uint8x16_t copies = vreinterpretq_u8_u32(vdupq_n_u32(word));
    constexpr auto first_two = from_lanes<uint8x16_t>([](int lane) { return lane / 8; });
    return joined(vqtbl1q_u8(copies, first_two), vqtbl1q_u8(copies, first_two + 2));
  }

  SLUICE_INLINE static U8x32 mask_of_bits(uint32_t bits) {
    constexpr auto own_bits = from_lanes<uint8x16_t>([](int lane) { return 1 << lane % 8; });
    const auto copies = split<uint8x16_t>(repeat_bytes(bits));
    return joined(vtstq_u8(copies.low, own_bits), vtstq_u8(copies.high, own_bits));
  }

  SLUICE_INLINE static U8x32 add_16_where(U8x32 bytes, uint32_t bits) { return bytes + (mask_of_bits(bits) & 16); }

  SLUICE_INLINE static U8x32 negate_where(U8x32 bytes, uint32_t bits) {
    const auto all = split<uint8x16_t>(bytes);
    const auto masks = split<uint8x16_t>(mask_of_bits(bits));
    return joined((all.low ^ masks.low) - masks.low, (all.high ^ masks.high) - masks.high);
  }

  static constexpr int partial_steps(int /*max_code*/) { return group_size / 4; }
  static constexpr int code_limit(int /*max_code*/) { return signed_codes; }

  template <int max_code>
  SLUICE_INLINE static Partial accumulate(Partial partial, Ints weights, Ints activations) {
    return bits_as<Partial>(
        vdotq_s32(bits_as<int32x4_t>(partial), bits_as<int8x16_t>(weights), bits_as<int8x16_t>(activations)));
  }

  SLUICE_INLINE static Ints total(Partial partial) { return partial; }

  template <int max_code>
  SLUICE_INLINE static I32x8 dot_four(const U8x32 (&weights)[4], const U8x32 (&activations)[4]) {
    const auto half = [&](int offset) __attribute__((always_inline)) {
      int32x4_t dots[4];
      for (int i = 0; i < 4; ++i) {
        dots[i] = vdotq_s32(vdupq_n_s32(0), load<int8x16_t>(reinterpret_cast<const int8_t*>(&weights[i]) + offset),
                            load<int8x16_t>(reinterpret_cast<const int8_t*>(&activations[i]) + offset));
      }
      return vpaddq_s32(vpaddq_s32(dots[0], dots[1]), vpaddq_s32(dots[2], dots[3]));
    };
    return bits_as<I32x8>(Two<int32x4_t>{half(0), half(16)});
  }

  SLUICE_INLINE static void hold(Ints& /*vector*/) {}
};

}  // namespace

const Kernels& neon_kernels() {
  static constexpr Kernels kernels = kernel_table<Neon>("neon");
  return kernels;
}

const EncoderKernels& neon_encoder_kernels() {
  static constexpr EncoderKernels kernels = encoder_kernel_table<Neon>();
  return kernels;
}

const RecurrentKernels& neon_recurrent_kernels() {
  static constexpr RecurrentKernels kernels = recurrent_kernel_table<Neon>();
  return kernels;
}

}  // namespace sluice::cpu
