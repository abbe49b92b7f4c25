#include "cuda/launcher.h"

#include <algorithm>
#include <array>
#include <vector>

#include "backend/step_timers.h"
#include "cuda/kernel_names.h"
#include "cuda/kernels/kernels.h"

namespace sluice::cuda {
namespace {

const LaunchShape idle_shape{dim3(1), 1};

int most_shared_bytes(int device) {
  const int bytes = attribute_of(device, cudaDevAttrMaxSharedMemoryPerBlockOptin);
#ifdef SLUICE_CUDA_AS_CONSUMER
  return std::min(bytes, 99 * 1024);
#else
  return bytes;
#endif
}

// Programmatic dependent launch needs code built for 9.0, and CUDA 12.3 to record it in a graph.
bool can_overlap_kernels() {
  int driver_version = 0;
  check(cudaDriverGetVersion(&driver_version), "find the driver's version");
  return loaded_architecture() >= 90 && std::min(driver_version, CUDART_VERSION) >= 12030;
}

}  // namespace

// The copy goes on the kernels' stream, so the next step cannot overtake it. A download that follows finds the copy
// engine already at work, and waits for about a kilobyte more.
class Launcher::Clock final : public TimerDevice {
 public:
  explicit Clock(Launcher& launcher) : launcher_(launcher) {}

  void stamp(uint64_t* slot) override { launcher_.launch_idle({slot}); }

  void start_copy(int buffer, std::span<std::byte> to, const std::byte* from) override {
    while (std::ssize(copied_) <= buffer) {
      copied_.push_back(make_event());
    }
    check(cudaMemcpyAsync(to.data(), from, to.size(), cudaMemcpyDeviceToHost, launcher_.stream()), "read its timers");
    check(cudaEventRecord(copied_[buffer].get(), launcher_.stream()), "read its timers");
  }

  Copy state_of(int buffer) noexcept override {
    const cudaError_t status = cudaEventQuery(copied_[buffer].get());
    if (status == cudaErrorNotReady) {
      return Copy::running;
    }
    return unreported(status) == cudaSuccess ? Copy::done : Copy::failed;
  }

 private:
  Launcher& launcher_;
  std::vector<Event> copied_;  // [buffers]
};

Launcher::Launcher(int device, cudaStream_t stream, BufferPool& pool, const TimerSettings& timing)
    : stream_(stream),
      multiprocessors_(attribute_of(device, cudaDevAttrMultiProcessorCount)),
      shared_bytes_(most_shared_bytes(device)),
      cache_bytes_(attribute_of(device, cudaDevAttrL2CacheSize)),
      overlaps_kernels_(can_overlap_kernels()) {
  configure(idle_kernel(), idle_shape);
  timers_ = std::make_unique<StepTimers>(pool, std::make_unique<Clock>(*this), timing);
}

Launcher::~Launcher() = default;

void Launcher::enter_now(Phase phase) {
  enter(phase);
  if (timers_->would_change_to(phase)) {
    launch_idle({timers_->slot_for(phase, "(idle)")});
  }
}

void Launcher::launch_erased(const void* kernel, const LaunchShape& shape, void* job, const std::type_info& job_type) {
  auto known = names_.find(kernel);
  if (known == names_.end()) {
    configure(kernel, shape);
    known = names_.emplace(kernel, timers_->timing() == Timing::kernels ? name_of_kernel(kernel, job_type) : "").first;
  }
  launch_stamped(kernel, shape, job, {timers_->slot_for(phase_, known->second)});
}

void Launcher::launch_idle(Stamp stamp) { launch_stamped(idle_kernel(), idle_shape, nullptr, stamp); }

void Launcher::launch_stamped(const void* kernel, const LaunchShape& shape, void* job, Stamp stamp) {
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{.gridDim = shape.blocks,
                                  .blockDim = dim3(shape.warps * warp_lanes),
                                  .dynamicSmemBytes = static_cast<size_t>(shape.shared_bytes),
                                  .stream = stream_,
                                  .attrs = &overlap,
                                  .numAttrs = overlaps_kernels_ && shape.kind == KernelKind::brief ? 1U : 0U};
  std::array<void*, 2> arguments{&stamp, job};
  const cudaError_t status = cudaLaunchKernelExC(&config, kernel, arguments.data());
  if (status != cudaSuccess && timers_) {
    timers_->abandon();  // its slot keeps an earlier step's time
  }
  check(status, "launch a kernel");
}

void Launcher::configure(const void* kernel, const LaunchShape& shape) const {
  // Kernels can share a multiprocessor only if they divide its memory between shared memory and L1 cache alike.
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, cudaSharedmemCarveoutMaxShared),
        "load a kernel");
  if (shape.shared_bytes > 0) {
    // The driver refuses a launch that asks for more.
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel), "load a kernel");
    const int dynamic_bytes = shared_bytes_ - static_cast<int>(attributes.sharedSizeBytes);
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, dynamic_bytes),
          "give a kernel its shared memory");
  }
}

}  // namespace sluice::cuda
