// The tensors of a model's files by name, each known to lie inside its file and clear of the others.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/file.h"
#include "format/encoding.h"

namespace sluice {

inline constexpr uint64_t tensor_count_limit = 1'000'000;
inline constexpr size_t tensor_name_limit_bytes = 512;

// A tensor of any rank, seen as a stack of row-major matrices.
struct Tensor {
  Encoding encoding;
  uint64_t matrices = 1;
  uint64_t rows = 1;
  uint64_t columns = 1;
  int rank = 0;
  int file = 0;
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// A tensor with its shape and size filled in. `extents` start with the outermost. Fails where they overflow, or where a
// row is not a whole number of blocks.
Tensor measure_tensor(const File& file, std::string_view name, Encoding encoding, std::span<const uint64_t> extents);

class TensorTable {
  struct NameHash : std::hash<std::string_view> {
    using is_transparent = void;
  };

 public:
  using Entries = std::unordered_map<std::string, Tensor, NameHash, std::equal_to<>>;

  // The offsets in `tensors` count from `data_offset`.
  void add_file(File file, uint64_t data_offset, std::vector<NamedTensor> tensors);

  std::span<const File> files() const { return files_; }
  const Entries& entries() const { return entries_; }
  // Null where there is no such tensor.
  const Tensor* find(std::string_view name) const;

 private:
  std::vector<File> files_;
  Entries entries_;
};

}  // namespace sluice
