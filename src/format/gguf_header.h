// Reads the header of one GGUF file, of version 2 or 3, trusting none of its counts.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "format/metadata.h"
#include "format/tensor_table.h"

namespace sluice {

inline constexpr std::string_view gguf_magic = "GGUF";

struct GgufHeader {
  Metadata metadata;
  std::vector<NamedTensor> tensors;  // their offsets count from `data_offset`
  uint64_t data_offset = 0;
};

GgufHeader read_gguf_header(const File& file);

}  // namespace sluice
