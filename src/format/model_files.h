// Works out which files a user means by a path.
#pragma once

#include <filesystem>
#include <vector>

#include "format/checkpoint.h"

namespace sluice {

struct FoundFiles {
  Container container = Container::config_only;
  std::filesystem::path config;                // empty for a GGUF
  std::vector<std::filesystem::path> weights;  // any one part of a GGUF, or every safetensors file
};

FoundFiles find_model_files(const std::filesystem::path& path);

}  // namespace sluice
