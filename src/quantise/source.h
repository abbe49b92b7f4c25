// A checkpoint as the keys and tensors of the GGUF that it is to become. No weight is read until a tensor is opened.
#pragma once

#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "format/checkpoint.h"
#include "format/encoding.h"
#include "format/metadata.h"

namespace sluice {

struct Model;

// Fills `out` with whole rows, which are counted through all of a tensor's matrices. Any thread may call it.
using RowReader = std::function<void(uint64_t first_row, std::span<std::byte> out)>;

struct SourceTensor {
  std::string name;
  std::vector<uint64_t> extents;  // the outermost first
  Encoding encoding;              // of the rows that are read
  bool used_as_floats = false;    // by an operation other than a product
  std::function<RowReader()> open;
  uint64_t held_bytes = 0;  // while it is open

  uint64_t columns() const { return extents.empty() ? 1 : extents.back(); }
  uint64_t weights() const { return std::reduce(extents.begin(), extents.end(), uint64_t{1}, std::multiplies()); }
  uint64_t rows() const { return columns() == 0 ? 0 : weights() / columns(); }
  uint64_t row_bytes(const Encoding& as) const { return columns() / as.block_weights * as.block_bytes; }
};

// It refers to the checkpoint and the model that it was made from.
struct Source {
  Metadata keys;
  std::vector<std::string> stored_keys;  // each with its value, in the bytes of another GGUF
  std::vector<SourceTensor> tensors;
  std::optional<int64_t> file_type;  // a GGUF's general.file_type
};

// All of its tensors, even those that Sluice does not run, and every key that stays true.
Source gguf_source(const Checkpoint& checkpoint, const Model& model);
// What the model's family describes, with the folder's tokenizer, chat templates and sampling defaults.
Source folder_source(const Checkpoint& checkpoint, const Model& model);

}  // namespace sluice
