// Decode steps, recorded as CUDA graphs so that hundreds of short kernels cost the host one launch.
#pragma once

#include <cstddef>
#include <list>

#include "backend/step.h"
#include "backend/step_timers.h"
#include "base/function_ref.h"
#include "cuda/launcher.h"

namespace sluice::cuda {

class StepGraphs {
 public:
  // All that a step's launches depend on, where every sequence has one new token.
  struct Kind {
    size_t sequences;
    size_t output_rows;
    bool has_long_sequence;
    Routine routine;

    bool operator==(const Kind&) const = default;
  };

  // Runs the recording for `kind`. If there is none, it is first made from what `issue` launches.
  void replay(const Kind& kind, Launcher& launcher, FunctionRef<void()> issue);
  void clear() { recordings_.clear(); }

 private:
  using Executable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

  struct Recording {
    Kind kind;
    Executable graph;
    StepTimers::Marks marks;  // of the slots that its kernels stamp
  };

  static Executable record(cudaStream_t stream, FunctionRef<void()> issue);

  std::list<Recording> recordings_;  // the most recently used first
};

}  // namespace sluice::cuda
