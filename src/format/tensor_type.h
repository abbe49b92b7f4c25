// The number formats that weights are stored in.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace sluice {

// The last three are not GGUF's: they hold what safetensors files keep in several tensors.
enum class TensorType {
  f32,
  f16,
  bf16,
  q8_0,
  q4_0,
  q5_0,
  q4_k,
  q5_k,
  q6_k,
  q4_1,
  q5_1,
  q2_k,
  q3_k,
  iq4_nl,
  iq4_xs,
  iq3_xxs,
  iq3_s,
  iq2_xxs,
  iq2_xs,
  iq2_s,
  iq1_s,
  iq1_m,
  mxfp4,
  fp8,
  nvfp4,
  int4
};

// A row is a run of blocks, each of which holds `block_weights` weights in `block_bytes` bytes.
struct TypeLayout {
  TensorType type;
  std::string_view name;
  int block_weights;
  int block_bytes;
};

inline constexpr std::array type_layouts{
    TypeLayout{TensorType::f32, "F32", 1, 4},           TypeLayout{TensorType::f16, "F16", 1, 2},
    TypeLayout{TensorType::bf16, "BF16", 1, 2},         TypeLayout{TensorType::q8_0, "Q8_0", 32, 34},
    TypeLayout{TensorType::q4_0, "Q4_0", 32, 18},       TypeLayout{TensorType::q5_0, "Q5_0", 32, 22},
    TypeLayout{TensorType::q4_k, "Q4_K", 256, 144},     TypeLayout{TensorType::q5_k, "Q5_K", 256, 176},
    TypeLayout{TensorType::q6_k, "Q6_K", 256, 210},     TypeLayout{TensorType::q4_1, "Q4_1", 32, 20},
    TypeLayout{TensorType::q5_1, "Q5_1", 32, 24},       TypeLayout{TensorType::q2_k, "Q2_K", 256, 84},
    TypeLayout{TensorType::q3_k, "Q3_K", 256, 110},     TypeLayout{TensorType::iq4_nl, "IQ4_NL", 32, 18},
    TypeLayout{TensorType::iq4_xs, "IQ4_XS", 256, 136}, TypeLayout{TensorType::iq3_xxs, "IQ3_XXS", 256, 98},
    TypeLayout{TensorType::iq3_s, "IQ3_S", 256, 110},   TypeLayout{TensorType::iq2_xxs, "IQ2_XXS", 256, 66},
    TypeLayout{TensorType::iq2_xs, "IQ2_XS", 256, 74},  TypeLayout{TensorType::iq2_s, "IQ2_S", 256, 82},
    TypeLayout{TensorType::iq1_s, "IQ1_S", 256, 50},    TypeLayout{TensorType::iq1_m, "IQ1_M", 256, 56},
    TypeLayout{TensorType::mxfp4, "MXFP4", 32, 17},     TypeLayout{TensorType::fp8, "FP8", 64, 68},
    TypeLayout{TensorType::nvfp4, "NVFP4", 64, 40},     TypeLayout{TensorType::int4, "INT4", 32, 18},
};

constexpr const TypeLayout& layout_of(TensorType type) { return type_layouts[static_cast<size_t>(type)]; }

constexpr bool is_quantised(TensorType type) { return layout_of(type).block_weights > 1; }

// A row-major matrix: one row for each output, one column for each input. A vector is one row.
struct MatrixShape {
  TensorType type = TensorType::f32;
  int rows = 0;
  int columns = 0;  // a whole number of blocks

  constexpr uint64_t row_bytes() const {
    return static_cast<uint64_t>(columns / layout_of(type).block_weights) * layout_of(type).block_bytes;
  }
  constexpr uint64_t bytes() const { return row_bytes() * rows; }
  constexpr uint64_t weights() const { return static_cast<uint64_t>(rows) * columns; }
  bool operator==(const MatrixShape&) const = default;
};

}  // namespace sluice
