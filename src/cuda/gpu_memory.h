// The GPU's memory, under a budget.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "backend/backend.h"

namespace sluice::cuda {

// Of the current device.
class GpuMemory {
 public:
  explicit GpuMemory(std::optional<uint64_t> budget_bytes);

  uint64_t free_bytes() const;
  std::unique_ptr<Buffer> allocate(uint64_t bytes);

  // Memory that is never given back. Small pieces share slabs, since a model has thousands and the driver deals in
  // 2 MiB. What one costs includes its share of the ends of slabs.
  std::byte* allocate_for_good(uint64_t bytes);
  static uint64_t cost_for_good(uint64_t bytes);

 private:
  class Allocation;

  struct Slab {
    std::unique_ptr<Buffer> buffer;
    uint64_t used_bytes = 0;
  };

  void require(uint64_t bytes) const;

  uint64_t usable_bytes_ = 0;
  uint64_t taken_bytes_ = 0;
  std::vector<Slab> slabs_;
  std::vector<std::unique_ptr<Buffer>> large_pieces_;
};

}  // namespace sluice::cuda
