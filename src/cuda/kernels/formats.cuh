// One unpacker for each weight format. Every kernel that reads weights is written once over these.
//
// A format has a Group, the registers that hold 32 consecutive weights of a row, and these functions:
//   convert  reads a Group from a row in the file's layout;
//   store    writes it to its step and slot in a strip, where slot = 4 * row + the group's place in the step;
//   load     reads it back, with aligned loads that are contiguous across the warp;
//   unpack   gives the weights of one of its four parts. The calls for one Group share their work once inlined;
//   bare     gives that part's codes instead, which takes a third of the instructions;
//   rescale  turns a product with bare codes into one with weights, times code_unit. It takes the products with
//            the even and the odd pairs of the parts that share a scale, and their input's sum times code_unit.
#pragma once

#include <cstddef>
#include <type_traits>

#include "cuda/kernels/primitives.cuh"
#include "format/blocks.h"

namespace sluice::cuda {

inline constexpr int step_slots = 4 * strip_rows;

struct Strip {
  const std::byte* data;
  int rows;  // 16, except in a matrix's last strip
  int columns;
  int row_floats;  // for F32
};

__device__ __forceinline__ Strip strip_at(const Strips& matrix, const std::byte* data, int index) {
  return {data + static_cast<size_t>(index) * matrix.strip_bytes, min(strip_rows, matrix.rows - index * strip_rows),
          matrix.columns, matrix.columns};
}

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

// Q8_0, Q4_0 and Q5_0: one scale for each group.
template <class Block, int bits>
struct ScaledFormat {
  static constexpr int zero = 1 << (bits - 1);
  static constexpr int group_scales = 1;
  static constexpr int record_steps = 1;

  struct Record {
    CodePlanes<bits> codes;
    Half scales[step_slots];
  };
  static_assert(sizeof(Record) == step_slots * sizeof(Block));

  struct Group {
    Codes<bits> codes;
    Half scale;
  };

  __device__ static uint32_t code_at(const Block& block, int i) {
    if constexpr (bits == 8) {
      return block.codes[i] + 128;
    } else {
      const uint8_t* fifth_bits = reinterpret_cast<const uint8_t*>(&block) + offsetof(BlockQ5, fifth_bits);
      return (block.nibbles[i % 16] >> (i / 16 * 4) & 15) | (bits == 5 ? (fifth_bits[i / 8] >> (i % 8) & 1) << 4 : 0);
    }
  }

  __device__ static Group convert(const std::byte* row, int group, int /*columns*/) {
    const Block& block = reinterpret_cast<const Block*>(row)[group];
    return {Codes<bits>::from([&](int i) { return code_at(block, i); }), block.scale};
  }

  __device__ static void store(std::byte* strip, int step, int slot, const Group& group) {
    Record& record = reinterpret_cast<Record*>(strip)[step];
    record.codes.store(slot, group.codes);
    record.scales[slot] = group.scale;
  }

  __device__ __forceinline__ static Group load(const Strip& strip, unsigned step, unsigned slot) {
    const Record& record = reinterpret_cast<const Record*>(strip.data)[step];
    return {record.codes.load(slot), record.scales[slot]};
  }

  __device__ __forceinline__ static Eight unpack(const Group& group, int part) {
    const half2 scale = __half2half2(__ushort_as_half(group.scale));
    return group.codes.unpack(part, zero, [&](half2 code) { return __hmul2(code, scale); });
  }

  __device__ __forceinline__ static Eight bare(const Group& group, int part) { return group.codes.bare(part); }

  __device__ __forceinline__ static float rescale(const Group& group, int /*part*/, float even, float odd,
                                                  float input_sum) {
    return __half2float(__ushort_as_half(group.scale)) * Codes<bits>::join(even, odd, zero, input_sum);
  }
};

// Q4_K and Q5_K: a scale and a minimum for each group.
template <class Block, int bits>
struct AffineFormat {
  static constexpr int group_scales = 1;
  static constexpr int record_steps = 2;

  // A row's header is the block's scale and its negated minimum, then twelve bits for each group: its two factors.
  struct Record {
    CodePlanes<bits> codes[record_steps];
    uint4 headers[strip_rows];
  };
  static_assert(sizeof(Record) == strip_rows * sizeof(Block));

  struct Group {
    Codes<bits> codes;
    uint4 header;
    bool second_step;
    unsigned place_in_step;
  };

  __device__ static uint4 header_of(const Block& block) {
    uint64_t early = 0;  // groups 0 to 3
    uint64_t late = 0;
    for (int i = 0; i < 4; ++i) {
      const uint64_t scale = block.groups[i];
      const uint64_t minimum = block.groups[i + 4];
      const uint64_t nibbles = block.groups[i + 8];
      early |= ((scale & 63) | (minimum & 63) << 6) << (12 * i);
      late |= ((nibbles & 15) | scale >> 6 << 4 | nibbles >> 4 << 6 | minimum >> 6 << 10) << (12 * i);
    }
    return {block.scale | (block.minimum ^ 0x8000U) << 16, static_cast<uint32_t>(early),
            static_cast<uint32_t>(early >> 32 | late << 16), static_cast<uint32_t>(late >> 16)};
  }

  __device__ static Group convert(const std::byte* row, int group, int /*columns*/) {
    const Block& block = reinterpret_cast<const Block*>(row)[group / 8];
    const int own = group % 8;
    const auto code_at = [&](int i) {
      uint32_t code = block.nibbles[own / 2 * 32 + i] >> (own % 2 * 4) & 15;
      if constexpr (bits == 5) {
        code |= (block.fifth_bits[i] >> own & 1) << 4;
      }
      return code;
    };
    return {Codes<bits>::from(code_at), header_of(block)};
  }

  __device__ static void store(std::byte* strip, int step, int slot, const Group& group) {
    Record& record = reinterpret_cast<Record*>(strip)[step / 2];
    record.codes[step % 2].store(slot, group.codes);
    record.headers[slot / 4] = group.header;
  }

  __device__ __forceinline__ static Group load(const Strip& strip, unsigned step, unsigned slot) {
    const Record& record = reinterpret_cast<const Record*>(strip.data)[step / 2];
    return {record.codes[step % 2].load(slot), record.headers[slot / 4], step % 2 == 1, slot % 4};
  }

  // The scale, and the negated minimum.
  __device__ __forceinline__ static half2 factors_of(const Group& group) {
    const uint4& header = group.header;
    const uint64_t window =
        group.second_step ? uint64_t{header.w} << 32 | header.z : uint64_t{header.z} << 32 | header.y;
    const auto own = static_cast<uint32_t>(window >> (12 * group.place_in_step + (group.second_step ? 16 : 0)));
    const half2 biased = as_halves(mask_and_merge(own << 10, 63 << 16, mask_and_merge(own, 63, 0x64006400)));
    return __hmul2(__hsub2(biased, as_halves(0x64006400)), as_halves(header.x));
  }

  __device__ __forceinline__ static Eight unpack(const Group& group, int part) {
    const half2 factors = factors_of(group);
    return group.codes.unpack(part, 0,
                              [&](half2 code) { return __hfma2(code, __low2half2(factors), __high2half2(factors)); });
  }

  __device__ __forceinline__ static Eight bare(const Group& group, int part) { return group.codes.bare(part); }

  __device__ __forceinline__ static float rescale(const Group& group, int /*part*/, float even, float odd,
                                                  float input_sum) {
    const float2 factors = __half22float2(factors_of(group));
    return fmaf(factors.x, Codes<bits>::join(even, odd, 0, input_sum), factors.y * input_sum);
  }
};

// Q6_K: a scale for each half of a group.
struct Q6KFormat {
  static constexpr int zero = 32;
  static constexpr int group_scales = 2;
  static constexpr int record_steps = 2;

  struct Record {
    CodePlanes<6> codes[record_steps];
    uint16_t group_scales[record_steps][step_slots];  // two bytes, each plus 128
    Half scales[strip_rows];
  };
  static_assert(sizeof(Record) == strip_rows * sizeof(BlockQ6K));

  struct Group {
    Codes<6> codes;
    uint16_t group_scales;
    Half scale;
  };

  __device__ static Group convert(const std::byte* row, int group, int /*columns*/) {
    const BlockQ6K& block = reinterpret_cast<const BlockQ6K*>(row)[group / 8];
    const int side = group % 8 / 4;
    const int run = group % 4;
    const auto code_at = [&](int i) {
      return (block.nibbles[side * 64 + run % 2 * 32 + i] >> (run / 2 * 4) & 15) |
             (block.top_bits[side * 32 + i] >> (2 * run) & 3) << 4;
    };
    const int8_t* scales = &block.group_scales[group % 8 * 2];
    return {Codes<6>::from(code_at), static_cast<uint16_t>((scales[0] + 128) | (scales[1] + 128) << 8), block.scale};
  }

  __device__ static void store(std::byte* strip, int step, int slot, const Group& group) {
    Record& record = reinterpret_cast<Record*>(strip)[step / 2];
    record.codes[step % 2].store(slot, group.codes);
    record.group_scales[step % 2][slot] = group.group_scales;
    record.scales[slot / 4] = group.scale;
  }

  __device__ __forceinline__ static Group load(const Strip& strip, unsigned step, unsigned slot) {
    const Record& record = reinterpret_cast<const Record*>(strip.data)[step / 2];
    return {record.codes[step % 2].load(slot), record.group_scales[step % 2][slot], record.scales[slot / 4]};
  }

  __device__ __forceinline__ static half scale_of(const Group& group, int part) {
    const half2 whole = __hsub2(as_halves(__byte_perm(group.group_scales, 0x64, 0x4140)), as_halves(0x64806480));
    const half2 scales = __hmul2(whole, __half2half2(__ushort_as_half(group.scale)));
    return part < 2 ? __low2half(scales) : __high2half(scales);
  }

  __device__ __forceinline__ static Eight unpack(const Group& group, int part) {
    const half2 scale = __half2half2(scale_of(group, part));
    return group.codes.unpack(part, zero, [&](half2 code) { return __hmul2(code, scale); });
  }

  __device__ __forceinline__ static Eight bare(const Group& group, int part) { return group.codes.bare(part); }

  __device__ __forceinline__ static float rescale(const Group& group, int part, float even, float odd,
                                                  float input_sum) {
    return __half2float(scale_of(group, part)) * Codes<6>::join(even, odd, zero, input_sum);
  }
};

// What the formats of plain numbers share.
struct UnquantisedFormat {
  static constexpr int group_scales = 1;
  static constexpr int record_steps = 1;

  struct Group {
    Eight parts[4];
  };

  __device__ __forceinline__ static Eight unpack(const Group& group, int part) { return group.parts[part]; }
  __device__ __forceinline__ static Eight bare(const Group& group, int part) { return group.parts[part]; }
  __device__ __forceinline__ static float rescale(const Group& /*group*/, int /*part*/, float even, float odd,
                                                  float /*input_sum*/) {
    return (even + odd) * code_unit;
  }
};

struct F16Format : UnquantisedFormat {
  struct Record {
    Eight parts[4][step_slots];
  };

  __device__ static Group convert(const std::byte* row, int group, int columns) {
    Group result{};
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      if (group * group_columns + part * 8 < columns) {
        result.parts[part] = reinterpret_cast<const Eight*>(row)[4 * group + part];
      }
    }
    return result;
  }

  __device__ static void store(std::byte* strip, int step, int slot, const Group& group) {
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      reinterpret_cast<Record*>(strip)[step].parts[part][slot] = group.parts[part];
    }
  }

  __device__ __forceinline__ static Group load(const Strip& strip, unsigned step, unsigned slot) {
    const auto& parts = reinterpret_cast<const Record*>(strip.data)[step].parts;
    return {parts[0][slot], parts[1][slot], parts[2][slot], parts[3][slot]};
  }
};

// BF16 is placed as F16, which holds every such weight between 2^-17 and 65,504 exactly.
struct BF16Format : F16Format {
  __device__ static Group convert(const std::byte* row, int group, int columns) {
    const auto as_f16 = [](uint32_t pair) {
      return rounded_pair(__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000));
    };
    Group result = F16Format::convert(row, group, columns);
#pragma unroll
    for (Eight& part : result.parts) {
      part = {as_f16(part.x), as_f16(part.y), as_f16(part.z), as_f16(part.w)};
    }
    return result;
  }
};

// F32 has no padding, so a load beyond an edge repeats the last weights, and meets zeros or is never stored.
struct F32Format : UnquantisedFormat {
  __device__ __forceinline__ static Group load(const Strip& strip, unsigned step, unsigned slot) {
    const float* row =
        reinterpret_cast<const float*>(strip.data) + min(static_cast<int>(slot / 4), strip.rows - 1) * strip.row_floats;
    const int first = step * step_columns + slot % 4 * group_columns;
    Group group;
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      group.parts[part] = rounded(load_floats(row + min(first + part * 8, strip.columns - 8)));
    }
    return group;
  }
};

// Calls `use` with the format in which a matrix of `type` is placed.
#pragma nv_exec_check_disable
template <class Use>
__host__ __device__ __forceinline__ auto with_format(TensorType type, Use use) {
  switch (type) {
    case TensorType::q8_0:
      return use(ScaledFormat<BlockQ8, 8>{});
    case TensorType::q4_0:
      return use(ScaledFormat<BlockQ4, 4>{});
    case TensorType::q5_0:
      return use(ScaledFormat<BlockQ5, 5>{});
    case TensorType::q4_k:
      return use(AffineFormat<BlockQ4K, 4>{});
    case TensorType::q5_k:
      return use(AffineFormat<BlockQ5K, 5>{});
    case TensorType::q6_k:
      return use(Q6KFormat{});
    case TensorType::f16:
    case TensorType::bf16:
      return use(F16Format{});
    case TensorType::f32:
      break;
  }
  return use(F32Format{});
}

// Eight weights from anywhere in a matrix, for the kernels whose speed does not depend on it.
__device__ __noinline__ inline Eight unpack_anywhere(Strips matrix, int row, int column) {
  const Strip strip = strip_at(matrix, matrix.data, row / strip_rows);
  return with_format(matrix.type, [&]<class Format>(Format) {
    const auto group = Format::load(strip, column / step_columns, row % strip_rows * 4 + column / group_columns % 4);
    Eight wanted{};
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      wanted = part == column / 8 % 4 ? Format::unpack(group, part) : wanted;
    }
    return wanted;
  });
}

__device__ __forceinline__ Floats f32_weights_at(const Strips& matrix, int row, int column) {
  return load_floats(reinterpret_cast<const float*>(matrix.data) + static_cast<size_t>(row) * matrix.columns + column);
}

// The same as floats, for any type. Those of an F32 matrix are exact.
__device__ __forceinline__ Floats weights_at(const Strips& matrix, int row, int column) {
  if (matrix.type == TensorType::f32) {
    return f32_weights_at(matrix, row, column);
  }
  const Eight eight = unpack_anywhere(matrix, row, column);
  const float2 a = __half22float2(as_halves(eight.x));
  const float2 b = __half22float2(as_halves(eight.y));
  const float2 c = __half22float2(as_halves(eight.z));
  const float2 d = __half22float2(as_halves(eight.w));
  return {a.x, a.y, b.x, b.y, c.x, c.y, d.x, d.y};
}

}  // namespace sluice::cuda
