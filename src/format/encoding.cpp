#include "format/encoding.h"

#include <array>

#include <fmt/core.h>

#include "format/diagnosis.h"

namespace sluice {
namespace {

struct KnownEncoding {
  std::string_view name;
  uint32_t block_weights;
  uint32_t block_bytes;
};

// Indexed by the id in the file. ggml has retired ids 4, 5, 31 to 33 and 36 to 38, but files with them remain.
constexpr auto ggml_encodings = std::to_array<KnownEncoding>({
    {"F32", 1, 4},          {"F16", 1, 2},          {"Q4_0", 32, 18},       {"Q4_1", 32, 20},      // 0
    {"Q4_2", 1, 0},         {"Q4_3", 1, 0},         {"Q5_0", 32, 22},       {"Q5_1", 32, 24},      // 4
    {"Q8_0", 32, 34},       {"Q8_1", 32, 36},       {"Q2_K", 256, 84},      {"Q3_K", 256, 110},    // 8
    {"Q4_K", 256, 144},     {"Q5_K", 256, 176},     {"Q6_K", 256, 210},     {"Q8_K", 256, 292},    // 12
    {"IQ2_XXS", 256, 66},   {"IQ2_XS", 256, 74},    {"IQ3_XXS", 256, 98},   {"IQ1_S", 256, 50},    // 16
    {"IQ4_NL", 32, 18},     {"IQ3_S", 256, 110},    {"IQ2_S", 256, 82},     {"IQ4_XS", 256, 136},  // 20
    {"I8", 1, 1},           {"I16", 1, 2},          {"I32", 1, 4},          {"I64", 1, 8},         // 24
    {"F64", 1, 8},          {"IQ1_M", 256, 56},     {"BF16", 1, 2},         {"Q4_0_4_4", 32, 18},  // 28
    {"Q4_0_4_8", 32, 18},   {"Q4_0_8_8", 32, 18},   {"TQ1_0", 256, 54},     {"TQ2_0", 256, 66},    // 32
    {"IQ4_NL_4_4", 32, 18}, {"IQ4_NL_4_8", 32, 18}, {"IQ4_NL_8_8", 32, 18}, {"MXFP4", 32, 17},     // 36
    {"NVFP4", 64, 36},      {"Q1_0", 128, 18},                                                     // 40
});

// Types narrower than a byte are left out: their extent is taken as the header states it.
constexpr auto safetensors_encodings = std::to_array<KnownEncoding>({
    {"BF16", 1, 2},
    {"F16", 1, 2},
    {"F32", 1, 4},
    {"F64", 1, 8},
    {"F8_E4M3", 1, 1},
    {"F8_E5M2", 1, 1},
    {"F8_E8M0", 1, 1},
    {"BOOL", 1, 1},
    {"I8", 1, 1},
    {"U8", 1, 1},
    {"I16", 1, 2},
    {"U16", 1, 2},
    {"I32", 1, 4},
    {"U32", 1, 4},
    {"I64", 1, 8},
    {"U64", 1, 8},
    {"C64", 1, 8},
});

}  // namespace

Encoding ggml_encoding(uint32_t id) {
  if (id >= ggml_encodings.size()) {
    return {.name = fmt::format("ggml type {}", id)};
  }
  const KnownEncoding& known = ggml_encodings[id];
  return {std::string(known.name), known.block_weights, known.block_bytes};
}

Encoding safetensors_encoding(std::string_view dtype) {
  for (const KnownEncoding& known : safetensors_encodings) {
    if (known.name == dtype) {
      return {std::string(known.name), known.block_weights, known.block_bytes};
    }
  }
  return {.name = printable(dtype)};
}

std::optional<TensorType> tensor_type_of(const Encoding& encoding) {
  for (const TypeLayout& layout : type_layouts) {
    // The size too: a safetensors header that says "Q4_K" has not had its extent checked.
    if (layout.name == encoding.name && static_cast<uint32_t>(layout.block_bytes) == encoding.block_bytes) {
      return layout.type;
    }
  }
  return std::nullopt;
}

std::string supported_type_names() {
  std::string names;
  // Sluice's own blocks are in no file. GGUF has a type called NVFP4, but its block is another.
  for (const TypeLayout& layout : type_layouts) {
    if (layout.type >= TensorType::fp8) {
      break;
    }
    names += names.empty() ? "" : ", ";
    names += layout.name;
  }
  return names;
}

}  // namespace sluice
