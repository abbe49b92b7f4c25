#include "format/tensor_table.h"

#include <algorithm>
#include <utility>

#include "format/diagnosis.h"

namespace sluice {
namespace {

// 256 TiB. No honest offset or size comes near it, and a sum of a few that stay below it cannot overflow.
constexpr uint64_t extent_limit = uint64_t{1} << 48;

// `tensors` are in file order.
void check_extents(const File& file, uint64_t data_offset, std::span<const NamedTensor> tensors) {
  uint64_t end = 0;
  std::string_view previous;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.offset > extent_limit || tensor.bytes > extent_limit) {
      refuse_damaged(file, "the offset of tensor {} overflows", printable(name));
    }
    if (tensor.bytes > 0 && tensor.offset < end) {
      refuse_damaged(file, "tensors {} and {} overlap", printable(previous), printable(name));
    }
    if (tensor.offset + tensor.bytes > end) {
      end = tensor.offset + tensor.bytes;
      previous = name;
    }
  }
  // A GGUF with no tensors need not be padded to where they would start.
  if (end > 0 && data_offset + end > file.size_bytes()) {
    refuse_cut_short(file, "its tensors need", data_offset + end);
  }
}

}  // namespace

Tensor measure_tensor(const File& file, std::string_view name, Encoding encoding, std::span<const uint64_t> extents) {
  Tensor tensor{.encoding = std::move(encoding), .rank = static_cast<int>(extents.size())};
  uint64_t bound = 1;  // counts a zero extent as one, so that it cannot hide an overflow among the others
  for (const uint64_t extent : extents) {
    if (extent > extent_limit / bound) {
      refuse_damaged(file, "the size of tensor {} overflows", printable(name));
    }
    bound *= std::max<uint64_t>(extent, 1);
    tensor.matrices *= std::exchange(tensor.rows, std::exchange(tensor.columns, extent));
  }
  const uint32_t block_weights = tensor.encoding.block_weights;
  if (tensor.columns % block_weights != 0) {
    refuse_damaged(file, "tensor {} has rows of {} weights, but {} comes in blocks of {}", printable(name),
                   tensor.columns, tensor.encoding.name, block_weights);
  }
  tensor.bytes = tensor.matrices * tensor.rows * (tensor.columns / block_weights) * tensor.encoding.block_bytes;
  if (tensor.bytes > extent_limit) {
    refuse_damaged(file, "the size of tensor {} overflows", printable(name));
  }
  return tensor;
}

void TensorTable::add_file(File file, uint64_t data_offset, std::vector<NamedTensor> tensors) {
  if (entries_.size() + tensors.size() > tensor_count_limit) {
    refuse_damaged(file, "with it the model has more than the limit of {} tensors", tensor_count_limit);
  }
  std::ranges::sort(tensors, {}, [](const NamedTensor& entry) { return entry.tensor.offset; });
  check_extents(file, data_offset, tensors);
  for (auto& [name, tensor] : tensors) {
    tensor.file = static_cast<int>(files_.size());
    tensor.offset += data_offset;
    const auto [entry, added] = entries_.try_emplace(std::move(name), tensor);
    if (!added && entry->second.file == tensor.file) {
      refuse_damaged(file, "it has two tensors named {}", printable(entry->first));
    }
    if (!added) {
      fail("{} and {} both hold a tensor named {}. They are not parts of one model: download it again.",
           files_[entry->second.file].path().string(), file.path().string(), printable(entry->first));
    }
  }
  files_.push_back(std::move(file));
}

const Tensor* TensorTable::find(std::string_view name) const {
  const auto entry = entries_.find(name);
  return entry == entries_.end() ? nullptr : &entry->second;
}

}  // namespace sluice
