// What a quantization_config says. The tensors themselves decide how each is read; this settles what they cannot show.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "format/metadata.h"
#include "format/tensor_type.h"

namespace sluice {

struct Quantisation {
  // "awq", "compressed-tensors with 8-bit integers" and the like. Empty where Sluice reads the method, or there is
  // none.
  std::string unsupported;
  bool has_zero_points = false;
  // How many rows, and how many columns, may share a scale. They need not divide a matrix.
  std::vector<int64_t> scale_rows;
  std::vector<int64_t> scale_columns;
};

Quantisation read_quantisation(const Metadata& config);

// The type that a matrix of this GGUF name is likely to have in the checkpoint that `config` belongs to.
TensorType assumed_type(const Metadata& config, std::string_view gguf_name, int columns);

}  // namespace sluice
