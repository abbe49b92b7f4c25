// Reads the header of a safetensors file, and the index that lists a model's shards.
#pragma once

#include <filesystem>
#include <vector>

#include "format/tensor_table.h"

namespace sluice {

// Adds the file and its tensors to `table`.
void add_safetensors(const std::filesystem::path& path, TensorTable& table);

// The shards that an index names, sorted. Each is inside the index's folder, and exists.
std::vector<std::filesystem::path> read_shard_index(const std::filesystem::path& index);

}  // namespace sluice
