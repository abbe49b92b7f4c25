// Launches kernels on one stream, overlapped where the card allows, and has them stamp the time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <typeinfo>
#include <unordered_map>

#include "base/phases.h"
#include "cuda/runtime.h"

namespace sluice {
class BufferPool;
class StepTimers;
struct TimerSettings;
}  // namespace sluice

namespace sluice::cuda {

// Every kernel's first parameter: where, if anywhere, it writes the GPU's clock as it starts. That needs no launch and
// no event, so it is almost free, in a graph too.
struct Stamp {
  uint64_t* slot_ns = nullptr;
};

// A brief kernel starts while the one before it still runs, where the card allows. The others wait: blocks that start
// early go wherever there is room, which would spread a long kernel unevenly.
enum class KernelKind { brief, lengthy };

struct LaunchShape {
  dim3 blocks;
  int warps = 1;
  int shared_bytes = 0;
  KernelKind kind = KernelKind::brief;
};

class Launcher {
 public:
  // The stream and the pool must outlive it.
  Launcher(int device, cudaStream_t stream, BufferPool& pool, const TimerSettings& timing);
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  ~Launcher();

  cudaStream_t stream() const { return stream_; }
  int multiprocessors() const { return multiprocessors_; }
  // The most that one block may have, which is nearly all of a multiprocessor's.
  int shared_bytes() const { return shared_bytes_; }
  uint64_t cache_bytes() const { return cache_bytes_; }
  bool overlaps_kernels() const { return overlaps_kernels_; }

  template <class Job>
  void launch(void (*kernel)(Stamp, Job), const LaunchShape& shape, Job job) {
    launch_erased(reinterpret_cast<const void*>(kernel), shape, &job, typeid(Job));
  }

  // `phase` begins with the next kernel.
  void enter(Phase phase) { phase_ = phase; }
  // The same, with a kernel of its own if it needs one.
  void enter_now(Phase phase);
  StepTimers& timers() const { return *timers_; }

 private:
  class Clock;

  void launch_erased(const void* kernel, const LaunchShape& shape, void* job, const std::type_info& job_type);
  void launch_stamped(const void* kernel, const LaunchShape& shape, void* job, Stamp stamp);
  void launch_idle(Stamp stamp);
  void configure(const void* kernel, const LaunchShape& shape) const;

  cudaStream_t stream_;
  int multiprocessors_ = 0;
  int shared_bytes_ = 0;
  int cache_bytes_ = 0;
  bool overlaps_kernels_ = false;
  std::unordered_map<const void*, const char*> names_;  // of the kernels that have been configured
  std::unique_ptr<StepTimers> timers_;
  Phase phase_ = Phase::other;
};

}  // namespace sluice::cuda
