#include "cuda/launcher.h"

#include <algorithm>
#include <utility>

#include "cuda/kernels/kernels.h"

namespace sluice::cuda {
namespace {

int attribute_of(int device, cudaDeviceAttr attribute) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, device), "describe the GPU");
  return value;
}

// Programmatic dependent launch needs code built for 9.0, and CUDA 12.3 to record it in a graph.
bool can_overlap_kernels() {
  int driver_version = 0;
  check(cudaDriverGetVersion(&driver_version), "find the driver's version");
  return loaded_architecture() >= 90 && std::min(driver_version, CUDART_VERSION) >= 12030;
}

}  // namespace

Launcher::Launcher(int device)
    : multiprocessors_(attribute_of(device, cudaDevAttrMultiProcessorCount)),
      shared_bytes_(attribute_of(device, cudaDevAttrMaxSharedMemoryPerBlockOptin)),
      cache_bytes_(attribute_of(device, cudaDevAttrL2CacheSize)),
      overlaps_kernels_(can_overlap_kernels()) {
  void* totals = nullptr;
  check(cudaMalloc(&totals, sizeof(Totals)), "allocate its timers");
  totals_ns_.reset(static_cast<unsigned long long*>(totals));
  clear(stream(), {static_cast<std::byte*>(totals), sizeof(Totals)});
}

void Launcher::enter_now(Phase phase) {
  enter(phase);
  if (stamped_phase_ != phase) {
    launch_stamp(*this);
  }
}

PhaseTimes Launcher::take_times() {
  // A phase's total is whole only while it is not the current one.
  const Phase current = phase_;
  enter_now(Phase::other);
  Totals totals_ns{};
  copy_from_gpu(stream(), std::as_writable_bytes(std::span(totals_ns)), totals_ns_.get());
  enter_now(current);

  PhaseTimes times;
  for (size_t i = 0; i < totals_ns.size(); ++i) {
    times.seconds[i] = 1e-9 * static_cast<double>(totals_ns[i] - taken_ns_[i]);
  }
  times[Phase::other] = 0;
  taken_ns_ = totals_ns;
  return times;
}

void Launcher::launch_erased(const void* kernel, const LaunchShape& shape, void* job) {
  if (!configured_.contains(kernel)) {
    configure(kernel, shape);
  }
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{.gridDim = shape.blocks,
                                  .blockDim = dim3(shape.warps * warp_lanes),
                                  .dynamicSmemBytes = static_cast<size_t>(shape.shared_bytes),
                                  .stream = stream(),
                                  .attrs = &overlap,
                                  .numAttrs = overlaps_kernels_ && shape.kind == KernelKind::brief ? 1U : 0U};
  Stamp stamp = take_stamp();
  std::array<void*, 2> arguments{&stamp, job};
  check(cudaLaunchKernelExC(&config, kernel, arguments.data()), "launch a kernel");
}

void Launcher::configure(const void* kernel, const LaunchShape& shape) {
  // Kernels can share a multiprocessor only if they divide its memory between shared memory and L1 cache alike.
  const int percent =
      shape.kind == KernelKind::lengthy_using_l1_cache ? cudaSharedmemCarveoutMaxL1 : cudaSharedmemCarveoutMaxShared;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, percent), "load a kernel");
  if (shape.shared_bytes > 0) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes_),
          "give a kernel its shared memory");
  }
  configured_.insert(kernel);
}

Stamp Launcher::take_stamp() {
  const Phase leaving = std::exchange(stamped_phase_, phase_);
  if (leaving == phase_) {
    return {};
  }
  return {totals_ns_.get() + static_cast<size_t>(leaving), totals_ns_.get() + static_cast<size_t>(phase_)};
}

}  // namespace sluice::cuda
