#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "format/diagnosis.h"
#include "format/gguf_header.h"
#include "model/model.h"
#include "quantise/source.h"

namespace sluice {
namespace {

// These describe how the old file was made and laid out.
bool is_outdated(std::string_view key) {
  constexpr auto starts = std::to_array<std::string_view>(
      {"split.", "quantize.", "general.alignment", "general.file_type", "general.quantization_version"});
  return std::ranges::any_of(starts, [key](std::string_view start) { return key.starts_with(start); });
}

// Byte for byte, since Metadata forgets how wide each number was, and llama.cpp checks.
std::vector<std::string> copy_keys(const File& file, const GgufHeader& header) {
  std::vector<std::string> copies;
  for (const StoredKey& key : header.keys) {
    if (!is_outdated(key.name)) {
      file.read(key.offset, std::as_writable_bytes(std::span(copies.emplace_back(key.bytes, '\0'))));
    }
  }
  return copies;
}

SourceTensor describe(const File& file, const GgufHeader& header, size_t index) {
  const auto& [name, stored] = header.tensors[index];
  if (stored.encoding.block_bytes == 0) {
    fail("{} stores {} as {}, which Sluice cannot read or copy. Start from the model's BF16 or F16 weights.",
         file.path().string(), printable(name), stored.encoding.name);
  }
  SourceTensor tensor{.name = name, .extents = header.extents[index], .encoding = stored.encoding};
  tensor.open = [&file, start = header.data_offset + stored.offset, row_bytes = tensor.row_bytes(stored.encoding)] {
    return [&file, start, row_bytes](uint64_t first_row, std::span<std::byte> out) {
      file.read(start + first_row * row_bytes, out);
    };
  };
  return tensor;
}

}  // namespace

Source gguf_source(const Checkpoint& checkpoint, const Model& model) {
  std::set<std::string_view> used_as_floats;
  for (const WeightSource& weight : model.weights) {
    if (weight.stays_float) {
      used_as_floats.insert(weight.name);
    }
  }
  Source source;
  for (const File& file : checkpoint.files()) {
    const GgufHeader header = read_gguf_header(file);
    if (&file == &checkpoint.files().front()) {
      source.stored_keys = copy_keys(file, header);
      source.file_type = header.metadata.integer("general.file_type");
    }
    for (size_t index = 0; index < header.tensors.size(); ++index) {
      SourceTensor& tensor = source.tensors.emplace_back(describe(file, header, index));
      tensor.used_as_floats = used_as_floats.contains(tensor.name);
    }
  }
  return source;
}

}  // namespace sluice
