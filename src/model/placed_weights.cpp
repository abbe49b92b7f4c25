#include "model/placed_weights.h"

#include <algorithm>

#include "format/dequantise.h"

namespace sluice {

std::vector<float> read_floats(const Checkpoint& checkpoint, const StoredMatrix& stored) {
  std::vector<std::byte> bytes(stored.shape.bytes());
  checkpoint.files()[stored.file].read(stored.offset, bytes);
  std::vector<float> floats(stored.shape.weights());
  dequantise(stored.shape.type, bytes.data(), floats);
  return floats;
}

Matrix place(Backend& backend, const Checkpoint& checkpoint, const StoredMatrix& stored) {
  return backend.place(stored.shape, [&](uint64_t offset, std::span<std::byte> out) {
    checkpoint.files()[stored.file].read(stored.offset + offset, out);
  });
}

Matrix place(Backend& backend, const Checkpoint& checkpoint, const WeightSource& source) {
  if (!source.as_floats) {
    return place(backend, checkpoint, source.stored);
  }
  const std::vector<float> floats = source.computed.empty() ? read_floats(checkpoint, source.stored) : source.computed;
  return backend.place(source.placed_shape(), [&](uint64_t offset, std::span<std::byte> out) {
    std::ranges::copy(std::as_bytes(std::span(floats)).subspan(offset, out.size()), out.begin());
  });
}

}  // namespace sluice
