#include "model/placed_weights.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "format/dequantise.h"

namespace sluice {
namespace {

// Rounds to nearest, ties to even.
uint16_t float_to_bfloat(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return static_cast<uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

std::vector<std::byte> rework(const Checkpoint& checkpoint, const WeightSource& source) {
  std::vector<float> floats(source.shape.weights());
  source.rework(source.parent ? read_floats(checkpoint, *source.parent) : std::vector<float>(), floats);
  std::vector<std::byte> bytes(source.shape.bytes());
  if (source.shape.type == TensorType::f32) {
    std::memcpy(bytes.data(), floats.data(), bytes.size());
  } else {
    std::ranges::transform(floats, reinterpret_cast<uint16_t*>(bytes.data()),
                           source.shape.type == TensorType::f16 ? float_to_half : float_to_bfloat);
  }
  return bytes;
}

}  // namespace

WeightReader::WeightReader(const Checkpoint& checkpoint, const WeightSource& source)
    : checkpoint_(checkpoint), source_(source) {
  if (source.rework) {
    reworked_ = rework(checkpoint, source);
  } else if (source.parent) {
    parent_ = std::make_unique<WeightReader>(checkpoint, *source.parent);
  }
}

void WeightReader::read(uint64_t offset, std::span<std::byte> out) const {
  if (source_.rework) {
    std::ranges::copy(std::span(reworked_).subspan(offset, out.size()), out.begin());
  } else if (parent_) {
    read_rows(offset, out);
  } else {
    checkpoint_.read(source_.stored, offset, out);
  }
}

// Rows that were neighbours before come in one read.
void WeightReader::read_rows(uint64_t offset, std::span<std::byte> out) const {
  const std::vector<int>& rows = source_.rows;
  const uint64_t row_bytes = source_.shape.row_bytes();
  while (!out.empty()) {
    const size_t first = offset / row_bytes;
    size_t end = first + 1;
    while (end * row_bytes < offset + out.size() && rows[end] == rows[end - 1] + 1) {
      ++end;
    }
    const size_t bytes = std::min<uint64_t>(end * row_bytes - offset, out.size());
    parent_->read(rows[first] * row_bytes + offset % row_bytes, out.first(bytes));
    offset += bytes;
    out = out.subspan(bytes);
  }
}

std::vector<float> read_floats(const Checkpoint& checkpoint, const WeightSource& source) {
  std::vector<std::byte> bytes(source.shape.bytes());
  WeightReader(checkpoint, source).read(0, bytes);
  std::vector<float> floats(source.shape.weights());
  dequantise(source.shape.type, bytes.data(), floats);
  return floats;
}

Matrix place(Backend& backend, const Checkpoint& checkpoint, const WeightSource& source) {
  const WeightReader reader(checkpoint, source);
  return backend.place(source.shape, [&](uint64_t offset, std::span<std::byte> out) { reader.read(offset, out); });
}

}  // namespace sluice
