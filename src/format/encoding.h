// Every number format that a file may name, whether or not Sluice computes with it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "format/tensor_type.h"

namespace sluice {

struct Encoding {
  std::string name;
  uint32_t block_weights = 1;
  uint32_t block_bytes = 0;  // 0 for a type newer than these tables, whose extent cannot be checked
};

Encoding ggml_encoding(uint32_t id);
Encoding safetensors_encoding(std::string_view dtype);

// Empty where Sluice lacks the type.
std::optional<TensorType> tensor_type_of(const Encoding& encoding);
// "F32, F16, ...", for errors.
std::string supported_type_names();

}  // namespace sluice
