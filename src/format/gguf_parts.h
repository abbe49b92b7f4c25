// Gathers a GGUF model from its one file, or from all the parts of a split one.
#pragma once

#include <filesystem>

#include "format/metadata.h"
#include "format/tensor_table.h"

namespace sluice {

struct GgufModel {
  Metadata metadata;  // the first part's
  TensorTable tensors;
};

// `path` is any of the parts.
GgufModel open_gguf(const std::filesystem::path& path);

}  // namespace sluice
