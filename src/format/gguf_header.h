// Reads the header of one GGUF file, of version 2 or 3, trusting none of its counts.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "format/metadata.h"
#include "format/tensor_table.h"

namespace sluice {

inline constexpr std::string_view gguf_magic = "GGUF";
// Of tensors, where general.alignment is absent.
inline constexpr uint64_t gguf_alignment_bytes = 32;

enum class GgufValueType : uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, list, u64, i64, f64 };

// Where a key lies in the file, with its value.
struct StoredKey {
  std::string name;
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

struct GgufHeader {
  Metadata metadata;
  std::vector<NamedTensor> tensors;  // their offsets count from `data_offset`
  uint64_t data_offset = 0;
  // What the two above leave out, for a writer that copies the file.
  std::vector<StoredKey> keys;
  std::vector<std::vector<uint64_t>> extents;  // [tensor, axis], the outermost first
};

GgufHeader read_gguf_header(const File& file);

}  // namespace sluice
