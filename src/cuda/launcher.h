// Launches kernels on one stream, overlapped where the card allows, and has them time the phases.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <unordered_set>

#include "base/phases.h"
#include "cuda/runtime.h"

namespace sluice::cuda {

// Every kernel's first parameter. The first kernel of a phase adds the GPU's clock to the total of the phase that it
// leaves, and takes it from its own. That needs no launch and no event, so it is almost free, in a graph too.
struct Stamp {
  unsigned long long* leaving_ns = nullptr;
  unsigned long long* entering_ns = nullptr;
};

// A brief kernel starts while the one before it still runs, where the card allows. The others wait: blocks that start
// early go wherever there is room, which would spread a long kernel unevenly.
enum class KernelKind { brief, lengthy, lengthy_using_l1_cache };

struct LaunchShape {
  dim3 blocks;
  int warps = 1;
  int shared_bytes = 0;
  KernelKind kind = KernelKind::brief;
};

class Launcher {
 public:
  explicit Launcher(int device);

  cudaStream_t stream() const { return stream_.get(); }
  int multiprocessors() const { return multiprocessors_; }
  // The most that one block may have, which is nearly all of a multiprocessor's.
  int shared_bytes() const { return shared_bytes_; }
  uint64_t cache_bytes() const { return cache_bytes_; }

  template <class Job>
  void launch(void (*kernel)(Stamp, Job), const LaunchShape& shape, Job job) {
    launch_erased(reinterpret_cast<const void*>(kernel), shape, &job);
  }

  // `phase` begins with the next kernel.
  void enter(Phase phase) { phase_ = phase; }
  // The same, with a kernel of its own if it needs one.
  void enter_now(Phase phase);
  PhaseTimes take_times();

 private:
  using Totals = std::array<unsigned long long, PhaseTimes{}.seconds.size()>;

  void launch_erased(const void* kernel, const LaunchShape& shape, void* job);
  void configure(const void* kernel, const LaunchShape& shape);
  Stamp take_stamp();

  Stream stream_ = make_stream();
  int multiprocessors_ = 0;
  int shared_bytes_ = 0;
  int cache_bytes_ = 0;
  bool overlaps_kernels_ = false;
  std::unordered_set<const void*> configured_;
  Owned<unsigned long long*, cudaFree> totals_ns_;  // a Totals
  Totals taken_ns_{};
  Phase phase_ = Phase::other;
  Phase stamped_phase_ = Phase::other;
};

}  // namespace sluice::cuda
