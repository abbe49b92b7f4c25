#include "cuda/runtime.h"

#include "backend/accelerator.h"
#include "base/error.h"
#include "cuda/context.h"

namespace sluice::cuda {

void check(cudaError_t status, const char* action) {
  if (unreported(status) == cudaSuccess) {
    return;
  }
  const std::string message =
      fmt::format("CUDA could not {}: {}. {}", action, cudaGetErrorString(status), remedy_for(status));
  if (loses_context(status)) {
    throw DeviceLost(message);
  }
  throw Error(message);
}

cudaError_t unreported(cudaError_t status) noexcept {
  if (status != cudaSuccess) {
    static_cast<void>(cudaGetLastError());
    if (loses_context(status)) {
      ContextUse::note_loss();
    }
  }
  return status;
}

std::string remedy_for(cudaError_t status) {
  switch (status) {
    case cudaErrorMemoryAllocation:
      return "Close other programs that use the GPU (nvidia-smi lists them), lower --context or --chunk, or use "
             "--device cpu.";
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorCallRequiresNewerDriver:
      return fmt::format("Install an NVIDIA driver for CUDA {}.{} or later, or build Sluice with an older toolkit.",
                         CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
    case cudaErrorSystemDriverMismatch:
    case cudaErrorCompatNotSupportedOnDevice:
      return "The driver's library and its kernel module differ, as they do after an update: restart the machine.";
    case cudaErrorNoDevice:
      return "Check that nvidia-smi shows the GPU and that CUDA_VISIBLE_DEVICES does not hide it.";
    case cudaErrorDevicesUnavailable:
      return "Another program holds the GPU for itself: wait for it to end, or use --device cpu.";
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
      return "This build has no code for the card: build again with -DCMAKE_CUDA_ARCHITECTURES=native.";
    default:
      return "Check the GPU with nvidia-smi and start Sluice again, or use --device cpu.";
  }
}

int attribute_of(int device, cudaDeviceAttr attribute) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, device), "describe the GPU");
  return value;
}

Stream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return Stream(stream);
}

Event make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
  return Event(event);
}

void copy_to_gpu(cudaStream_t stream, void* to, std::span<const std::byte> from) {
  check(cudaMemcpyAsync(to, from.data(), from.size(), cudaMemcpyHostToDevice, stream), "copy to the GPU");
}

void copy_from_gpu(cudaStream_t stream, std::span<std::byte> to, const void* from) {
  check(cudaMemcpyAsync(to.data(), from, to.size(), cudaMemcpyDeviceToHost, stream), "copy from the GPU");
  wait_for(stream);
}

void clear(cudaStream_t stream, std::span<std::byte> memory) {
  check(cudaMemsetAsync(memory.data(), 0, memory.size(), stream), "clear memory");
}

void wait_for(cudaStream_t stream) { check(cudaStreamSynchronize(stream), "finish its work"); }

}  // namespace sluice::cuda
