// Which type each tensor is written in. It goes by GGUF's names and by shapes, and knows no family.
#pragma once

#include <array>
#include <string_view>

#include "format/tensor_type.h"
#include "quantise/source.h"

namespace sluice {

struct Mix {
  std::string_view name;
  int file_type;  // its number in general.file_type
  TensorType usual;
  // Matrices that end a block, whose error goes straight into the residual stream.
  TensorType middle_exits;
  TensorType outer_exits;  // in the first and last quarter of the layers
  // The output head, and keys and values, which cost little and are read by every query head.
  TensorType sensitive;
};

inline constexpr std::array mixes{
    Mix{"Q4_K_M", 15, TensorType::q4_k, TensorType::q5_k, TensorType::q5_k, TensorType::q6_k},
    Mix{"Q5_K_M", 17, TensorType::q5_k, TensorType::q5_k, TensorType::q6_k, TensorType::q6_k},
    Mix{"Q6_K", 18, TensorType::q6_k, TensorType::q6_k, TensorType::q6_k, TensorType::q6_k},
    Mix{"Q8_0", 7, TensorType::q8_0, TensorType::q8_0, TensorType::q8_0, TensorType::q8_0},
};

// [tensor]. Where it is the tensor's own encoding, the bytes are copied.
std::vector<Encoding> choose_encodings(const Mix& mix, std::span<const SourceTensor> tensors);

}  // namespace sluice
