// Reads weights from their files, for a back end or for a new file.
#pragma once

#include <memory>
#include <vector>

#include "backend/backend.h"
#include "model/weight.h"

namespace sluice {

// Gives a source's bytes, as rows of its shape's type. A reworked source is held whole meanwhile.
class WeightReader {
 public:
  // Both must outlive it.
  WeightReader(const Checkpoint& checkpoint, const WeightSource& source);

  // Any thread may call this.
  void read(uint64_t offset, std::span<std::byte> out) const;

 private:
  void read_rows(uint64_t offset, std::span<std::byte> out) const;

  const Checkpoint& checkpoint_;
  const WeightSource& source_;
  std::unique_ptr<WeightReader> parent_;
  std::vector<std::byte> reworked_;
};

std::vector<float> read_floats(const Checkpoint& checkpoint, const WeightSource& source);

Matrix place(Backend& backend, const Checkpoint& checkpoint, const WeightSource& source);

}  // namespace sluice
