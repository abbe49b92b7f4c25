#include "format/row_packers.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/sizes.h"
#include "format/blocks.h"
#include "format/dequantise.h"

namespace sluice {
namespace {

template <class T>
T load_as(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

float e4m3_value(uint8_t bits) { return half_to_float((bits & 0x80) << 8 | (bits & 0x7F) << 7) * 256; }
float e8m0_value(uint8_t bits) { return std::ldexp(1.0F, bits - 127); }

float cell_value(Cell cell, const std::byte* at) {
  switch (cell) {
    case Cell::f16:
      return half_to_float(load_as<Half>(at));
    case Cell::bf16:
      return std::bit_cast<float>(uint32_t{load_as<uint16_t>(at)} << 16);
    case Cell::i32:
      return static_cast<float>(load_as<int32_t>(at));
    case Cell::i64:
      return static_cast<float>(load_as<int64_t>(at));
    case Cell::e4m3:
      return e4m3_value(load_as<uint8_t>(at));
    case Cell::e8m0:
      return e8m0_value(load_as<uint8_t>(at));
    default:
      return load_as<float>(at);
  }
}

// Walks along a grid's row, `stride` columns at a time. That divides a cell.
class Cursor {
 public:
  Cursor(const Grid& grid, const std::byte* first, int column, int stride)
      : at_(first),
        step_bytes_(grid.column_step_bytes),
        strides_per_cell_(grid.cell_columns / stride),
        strides_left_(strides_per_cell_ - column % grid.cell_columns / stride) {}

  const std::byte* next() {
    if (strides_left_ == 0) {
      at_ += step_bytes_;
      strides_left_ = strides_per_cell_;
    }
    --strides_left_;
    return at_;
  }

 private:
  const std::byte* at_;
  uint64_t step_bytes_;
  int strides_per_cell_;
  int strides_left_;
};

Cursor scales_of(const PackedRow& row, int stride) {
  return {row.packing.grids[Packing::scales], row.scales, row.column, stride};
}

float global_scale(const PackedRow& row) {
  const float scale = cell_value(row.packing.grids[Packing::extra].cell, row.extra);
  return row.packing.extra_divides ? 1 / scale : scale;
}

int zero_point(const PackedRow& row, const std::byte* word) {
  return load_as<uint32_t>(word) >> row.grid_row % 8 * 4 & 15;
}

using Bytes [[gnu::vector_size(16)]] = uint8_t;

Bytes zip_halves(Bytes a, Bytes b) {
  return __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
}

Bytes upper_half(Bytes bytes) {
  return __builtin_shufflevector(bytes, bytes, 8, 9, 10, 11, 12, 13, 14, 15, 8, 9, 10, 11, 12, 13, 14, 15);
}

// Codes 0 to 15 of 32 that were stored in pairs, one in each byte, and codes 16 to 31.
std::array<Bytes, 2> spread(const std::byte* pairs) {
  const auto bytes = load_as<Bytes>(pairs);
  const Bytes low = bytes & 15;
  const Bytes high = bytes >> 4;
  return {zip_halves(low, high), zip_halves(upper_half(low), upper_half(high))};
}

// As BlockQ4 has them.
void store_nibbles(const std::array<Bytes, 2>& codes, void* out) {
  const Bytes nibbles = codes[0] | codes[1] << 4;
  std::memcpy(out, &nibbles, sizeof nibbles);
}

void pack_fp8(const PackedRow row, BlockFp8* blocks) {
  constexpr int weights = sizeof blocks->codes;
  const Cell cell = row.packing.grids[Packing::scales].cell;
  Cursor scales = scales_of(row, weights);
  for (int i = 0; i < row.columns / weights; ++i) {
    blocks[i].scale = cell_value(cell, scales.next());
    std::memcpy(blocks[i].codes, row.codes + i * weights, weights);
  }
}

// For blocks of 32 whose scale has the bits that the file has.
template <int scale_bytes>
void pack_nibbles(const PackedRow row, std::byte* block) {
  Cursor scales = scales_of(row, 32);
  for (int i = 0; i < row.columns / 32; ++i, block += scale_bytes + 16) {
    std::memcpy(block, scales.next(), scale_bytes);
    store_nibbles(spread(row.codes + i * 16), block + scale_bytes);
  }
}

void pack_nvfp4(const PackedRow row, BlockNvfp4* blocks) {
  const float scale = global_scale(row);
  const uint64_t step_bytes = row.packing.grids[Packing::scales].column_step_bytes;
  for (int i = 0; i < row.columns / 64; ++i) {
    blocks[i].scale = scale;
    for (int group = 0; group < 4; ++group) {
      blocks[i].group_scales[group] = load_as<uint8_t>(row.scales + (4 * i + group) * step_bytes);
    }
    store_nibbles(spread(row.codes + i * 32), blocks[i].nibbles);
    store_nibbles(spread(row.codes + i * 32 + 16), blocks[i].nibbles + 16);
  }
}

// Bit 4 of each byte.
uint32_t fifth_bits_of(Bytes codes) {
  const auto gather = [](uint64_t word) { return (word >> 4 & 0x0101010101010101) * 0x0102040810204080 >> 56; };
  const auto words = std::bit_cast<std::array<uint64_t, 2>>(codes);
  return gather(words[0]) | gather(words[1]) << 8;
}

// A code less its zero point lies between -15 and 15, which five bits hold.
void pack_less_zero_points(const PackedRow row, BlockQ5* blocks) {
  const Cell cell = row.packing.grids[Packing::scales].cell;
  Cursor scales = scales_of(row, 32);
  Cursor zeros(row.packing.grids[Packing::extra], row.extra, row.column, 32);
  for (int i = 0; i < row.columns / 32; ++i) {
    const std::byte* scale = scales.next();
    blocks[i].scale = cell == Cell::f16 ? load_as<Half>(scale) : float_to_half(cell_value(cell, scale));
    const auto shift = static_cast<uint8_t>(16 - zero_point(row, zeros.next()));
    const std::array<Bytes, 2> codes = spread(row.codes + i * 16);
    blocks[i].fifth_bits = fifth_bits_of(codes[0] + shift) | fifth_bits_of(codes[1] + shift) << 16;
    store_nibbles({(codes[0] + shift) & 15, (codes[1] + shift) & 15}, blocks[i].nibbles);
  }
}

// A run of weights with one scale and one zero point. A Float of 16 bits is BF16: the upper half of a float.
template <class Float>
void widen_run(const PackedRow& row, int begin, int end, float scale, int zero, std::byte* out) {
  static const std::array<float, 256> e4m3_values = [] {
    std::array<float, 256> values{};
    for (size_t code = 0; code < values.size(); ++code) {
      values[code] = e4m3_value(code);
    }
    return values;
  }();
  constexpr std::array<float, 16> e2m1_values{0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6};
  const auto fill = [&](auto code_at) {
    for (int i = begin; i < end; ++i) {
      const auto weight = static_cast<Float>(std::bit_cast<uint32_t>(code_at(i) * scale) >> (32 - 8 * sizeof(Float)));
      std::memcpy(out + i * sizeof weight, &weight, sizeof weight);
    }
  };
  const std::byte* codes = row.codes;
  const auto nibble = [&](int i) { return load_as<uint8_t>(codes + i / 2) >> i % 2 * 4 & 15; };
  const Cell cell = row.packing.grids[Packing::codes].cell;
  if (cell == Cell::e4m3) {
    fill([&](int i) { return e4m3_values[load_as<uint8_t>(codes + i)]; });
  } else if (cell == Cell::e2m1_pair) {
    fill([&](int i) { return e2m1_values[nibble(i)]; });
  } else if (cell == Cell::int4_pair) {
    fill([&](int i) { return static_cast<float>(nibble(i) - zero); });
  } else {
    fill([&](int i) { return cell_value(cell, codes + i * bytes_of(cell)); });
  }
}

template <class Float>
void widen(const PackedRow& row, std::byte* out) {
  const Grid& scales = row.packing.grids[Packing::scales];
  if (!scales) {
    return widen_run<Float>(row, 0, row.columns, 1, 0, out);
  }
  const Grid& extra = row.packing.grids[Packing::extra];
  const bool has_zero_points = extra.cell == Cell::zero_points;
  const float global = extra && !has_zero_points ? global_scale(row) : 1;
  const int lead = row.column % scales.cell_columns;
  for (int cell = 0; cell < ceil_div(lead + row.columns, scales.cell_columns); ++cell) {
    const int begin = cell * scales.cell_columns - lead;
    widen_run<Float>(row, std::max(begin, 0), std::min(begin + scales.cell_columns, row.columns),
                     cell_value(scales.cell, row.scales + cell * scales.column_step_bytes) * global,
                     has_zero_points ? zero_point(row, row.extra + cell * extra.column_step_bytes) : 8, out);
  }
}

TensorType closest_type(const Packing& packing) {
  const Cell scale = packing.grids[Packing::scales].cell;
  switch (packing.grids[Packing::codes].cell) {
    case Cell::e4m3:
      return TensorType::fp8;
    case Cell::e2m1_pair:
      return scale == Cell::e8m0 ? TensorType::mxfp4 : TensorType::nvfp4;
    default:
      if (scale == Cell::f32) {
        return TensorType::f32;
      }
      return packing.grids[Packing::extra] ? TensorType::q5_0
             : scale == Cell::f16          ? TensorType::q4_0
                                           : TensorType::int4;
  }
}

}  // namespace

TensorType assembled_type(const Packing& packing, int columns) {
  const TensorType type = closest_type(packing);
  const int block_weights = layout_of(type).block_weights;
  const bool shares_scale =
      type == TensorType::nvfp4 || packing.grids[Packing::scales].cell_columns % block_weights == 0;
  if (shares_scale && columns % block_weights == 0) {
    return type;
  }
  // A scale that is a power of two adds no digit to a code's.
  return packing.grids[Packing::scales].cell == Cell::e8m0 ? TensorType::bf16 : TensorType::f32;
}

void pack_row(TensorType type, const PackedRow& row, std::byte* out) {
  switch (type) {
    case TensorType::fp8:
      return pack_fp8(row, reinterpret_cast<BlockFp8*>(out));
    case TensorType::mxfp4:
      return pack_nibbles<1>(row, out);
    case TensorType::nvfp4:
      return pack_nvfp4(row, reinterpret_cast<BlockNvfp4*>(out));
    case TensorType::int4:
    case TensorType::q4_0:
      return pack_nibbles<2>(row, out);
    case TensorType::q5_0:
      return pack_less_zero_points(row, reinterpret_cast<BlockQ5*>(out));
    case TensorType::bf16:
      return widen<uint16_t>(row, out);
    default:
      return widen<uint32_t>(row, out);
  }
}

}  // namespace sluice
