#include "cuda/gpu_memory.h"

#include <algorithm>

#include "base/error.h"
#include "base/sizes.h"
#include "cuda/runtime.h"

namespace sluice::cuda {
namespace {

constexpr uint64_t alignment_bytes = 256;
constexpr uint64_t driver_page_bytes = 2 * mib;
constexpr uint64_t slab_bytes = 128 * mib;
constexpr uint64_t largest_in_slab_bytes = 8 * mib;
// The driver does not say how much of the memory in use is our context and how much is other programs'.
constexpr uint64_t largest_context_bytes = 640 * mib;
// For the unused part of the last slab, and for kernels, graphs, staging and the rounding of buffers.
constexpr uint64_t headroom_bytes = slab_bytes + 96 * mib;

}  // namespace

class GpuMemory::Allocation final : public Buffer {
 public:
  Allocation(GpuMemory& memory, uint64_t bytes, uint64_t cost_bytes) : memory_(memory), cost_bytes_(cost_bytes) {
    void* data = nullptr;
    check(cudaMalloc(&data, std::max(bytes, alignment_bytes)),
          fmt::format("allocate {} of GPU memory", format_size(bytes)).c_str());
    data_.reset(static_cast<std::byte*>(data));
    memory_.taken_bytes_ += cost_bytes_;
  }
  ~Allocation() override { memory_.taken_bytes_ -= cost_bytes_; }

  std::byte* data() const override { return data_.get(); }

 private:
  GpuMemory& memory_;
  uint64_t cost_bytes_;
  Owned<std::byte*, cudaFree> data_;
};

GpuMemory::GpuMemory(std::optional<uint64_t> budget_bytes) {
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "measure the GPU's memory");
  const uint64_t context_bytes = std::min<uint64_t>(total - free, largest_context_bytes);
  if (budget_bytes && *budget_bytes <= context_bytes + headroom_bytes) {
    fail("--gpu-memory is {}, but CUDA needs {} before any weights. Raise it, or use --device cpu.",
         format_size(*budget_bytes), format_size(context_bytes + headroom_bytes));
  }
  const uint64_t available = budget_bytes ? std::min<uint64_t>(free, *budget_bytes - context_bytes) : free;
  usable_bytes_ = available - std::min(available, headroom_bytes);
}

uint64_t GpuMemory::free_bytes() const { return usable_bytes_ - taken_bytes_; }

std::unique_ptr<Buffer> GpuMemory::allocate(uint64_t bytes) {
  require(bytes);
  return std::make_unique<Allocation>(*this, bytes, bytes);
}

std::byte* GpuMemory::allocate_for_good(uint64_t bytes) {
  const uint64_t cost_bytes = cost_for_good(bytes);
  if (bytes > largest_in_slab_bytes) {
    return large_pieces_.emplace_back(allocate(cost_bytes))->data();
  }
  require(cost_bytes);
  auto slab = std::ranges::find_if(slabs_, [&](const Slab& open) { return open.used_bytes + bytes <= slab_bytes; });
  if (slab == slabs_.end()) {
    slab = slabs_.insert(slab, Slab{std::make_unique<Allocation>(*this, slab_bytes, 0)});
  }
  std::byte* piece = slab->buffer->data() + slab->used_bytes;
  slab->used_bytes += round_up(bytes, alignment_bytes);
  taken_bytes_ += cost_bytes;
  return piece;
}

uint64_t GpuMemory::cost_for_good(uint64_t bytes) {
  if (bytes > largest_in_slab_bytes) {
    return round_up(bytes, driver_page_bytes);
  }
  const uint64_t aligned = round_up(std::max<uint64_t>(bytes, 1), alignment_bytes);
  return slab_bytes / (slab_bytes / aligned);
}

void GpuMemory::require(uint64_t bytes) const {
  if (bytes > free_bytes()) {
    fail(
        "another {} of GPU memory is needed, but only {} of {} is left. Lower --context or --chunk, raise "
        "--gpu-memory if it is set, or use --device cpu.",
        format_size(bytes), format_size(free_bytes()), format_size(usable_bytes_));
  }
}

}  // namespace sluice::cuda
