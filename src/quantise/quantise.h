// Writes a checkpoint as one quantised GGUF file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "format/checkpoint.h"
#include "quantise/mix.h"

namespace sluice {

struct QuantiseOptions {
  Mix mix = mixes.front();
  std::optional<int> threads;
  std::optional<uint64_t> memory_bytes;  // for the whole process; it can lower the count of threads
};

struct QuantisedFile {
  uint64_t bytes = 0;
  uint64_t parameters = 0;
  std::map<std::string, uint64_t> bytes_by_type;
};

// Reports its progress on standard error. Whatever `destination` held stays until the new file is whole. The bytes do
// not depend on threads or memory.
QuantisedFile quantise(const Checkpoint& checkpoint, const std::filesystem::path& destination,
                       const QuantiseOptions& options);

}  // namespace sluice
