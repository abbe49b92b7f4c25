#include "cuda/cuda_allocator.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/machine.h"
#include "base/pages.h"
#include "base/thread_pool.h"

namespace sluice::cuda {
namespace {

struct Block {
  void* start = nullptr;  // null if it was refused
  Pages pages;            // where the memory is ours, and the driver has only pinned it
};

// Under WSL, for one, kernels see registered memory at another address than the host does.
bool can_share_registered_memory(int device) {
  return attribute_of(device, cudaDevAttrHostRegisterSupported) != 0 &&
         attribute_of(device, cudaDevAttrCanUseHostPointerForRegisteredMem) != 0;
}

// False for a lack of room. Fails for any other cause.
bool is_granted(cudaError_t status, const char* action) {
  if (unreported(status) == cudaErrorMemoryAllocation) {
    return false;
  }
  check(status, action);
  return true;
}

// The driver has several words for a system that will not lock more pages.
bool is_pinned(cudaError_t status) {
  constexpr std::array refusals{cudaErrorInvalidValue, cudaErrorOperatingSystem, cudaErrorNotPermitted};
  return std::ranges::count(refusals, unreported(status)) == 0 && is_granted(status, "pin host memory");
}

// The driver would do this as it pins them, but on one thread, and zeroing pages is most of what pinning costs.
void fault_in(const Pages& pages) {
  constexpr uint64_t task_bytes = 16 * huge_page_bytes;
  constexpr uint64_t small_page_bytes = 4 * kib;
  constexpr int most_threads = 16;
  const int tasks = static_cast<int>(ceil_div(pages.size_bytes(), task_bytes));
  ThreadPool(std::min({tasks, usable_cores(), most_threads})).for_each(tasks, [&](int task, int /*thread*/) {
    const uint64_t end = std::min((task + 1) * task_bytes, pages.size_bytes());
    for (uint64_t offset = task * task_bytes; offset < end; offset += small_page_bytes) {
      pages.data()[offset] = std::byte{0};
    }
  });
}

// Huge pages make the CPU's products faster than the driver's own memory would, and any way of reading a file takes
// them.
Block register_pages(uint64_t bytes) {
  // To touch more would bring on the system's out-of-memory killer, not an error.
  if (bytes > available_memory_bytes()) {
    return {};
  }
  Pages pages(bytes);
  fault_in(pages);
  void* start = pages.data();
  if (!is_pinned(cudaHostRegister(start, pages.size_bytes(), cudaHostRegisterMapped))) {
    return {};
  }
  return {start, std::move(pages)};
}

// The driver lets go of registered pages before `block` unmaps them.
void give_back(BufferKind kind, const Block& block) {
  if (is_on_device(kind)) {
    unreported(cudaFree(block.start));
  } else if (block.pages.data() != nullptr) {
    unreported(cudaHostUnregister(block.start));
  } else {
    unreported(cudaFreeHost(block.start));
  }
}

class CudaAllocator final : public Allocator {
 public:
  CudaAllocator(int device, const StreamPair& streams)
      : device_(device), streams_(streams), registers_pages_(can_share_registered_memory(device)), fences_(streams) {}

  std::byte* allocate(BufferKind kind, uint64_t bytes, uint64_t alignment) override {
    check(cudaSetDevice(device_), "open the GPU");
    Block block = obtain(kind, bytes);
    // The driver promises 256 bytes, and gives large buffers whole pages.
    if (reinterpret_cast<uintptr_t>(block.start) % alignment != 0) {
      give_back(kind, block);
      block = obtain(kind, bytes + alignment);
    }
    if (block.start == nullptr) {
      return nullptr;
    }
    const auto address = reinterpret_cast<uintptr_t>(block.start);
    std::byte* data = static_cast<std::byte*>(block.start) + (round_up(address, alignment) - address);
    const std::lock_guard lock(mutex_);
    blocks_.emplace(data, std::move(block));
    return data;
  }

  void free(BufferKind kind, std::byte* data, uint64_t /*bytes*/) noexcept override {
    const auto lock = enter();
    if (const auto block = blocks_.extract(data)) {
      give_back(kind, block.mapped());
    }
  }

  void upload(std::byte* to, std::span<const std::byte> from) override { copy(to, from.data(), from.size()); }
  void download(std::span<std::byte> to, const std::byte* from) override { copy(to.data(), from, to.size()); }

  Fence fence() noexcept override {
    const auto lock = enter();
    return fences_.place();
  }

  bool has_passed(Fence fence) noexcept override {
    const auto lock = enter();
    return fences_.has_passed(fence);
  }

  void wait_for(Fence fence) noexcept override {
    const auto lock = enter();
    fences_.wait_for(fence);
  }

 private:
  // A handle may go on a thread that has not used this device before.
  std::unique_lock<std::mutex> enter() {
    unreported(cudaSetDevice(device_));
    return std::unique_lock(mutex_);
  }

  Block obtain(BufferKind kind, uint64_t bytes) const {
    if (!is_on_device(kind) && registers_pages_ && bytes >= huge_page_bytes) {
      return register_pages(bytes);
    }
    void* start = nullptr;
    const bool granted = is_on_device(kind) ? is_granted(cudaMalloc(&start, bytes), "allocate GPU memory")
                                            : is_pinned(cudaHostAlloc(&start, bytes, cudaHostAllocMapped));
    return {granted ? start : nullptr};
  }

  void copy(void* to, const void* from, uint64_t bytes) const {
    check(cudaSetDevice(device_), "open the GPU");
    for (cudaStream_t stream : streams_) {
      cuda::wait_for(stream);
    }
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, streams_[0]), "copy a buffer");
    cuda::wait_for(streams_[0]);
  }

  const int device_;
  const StreamPair streams_;
  const bool registers_pages_;
  std::mutex mutex_;
  StreamFences fences_;
  std::map<std::byte*, Block> blocks_;  // by the address that was handed out
};

}  // namespace

std::unique_ptr<Allocator> make_allocator(int device, const StreamPair& streams) {
  return std::make_unique<CudaAllocator>(device, streams);
}

}  // namespace sluice::cuda
