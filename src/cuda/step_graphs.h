// Decode steps, recorded as CUDA graphs so that hundreds of short kernels cost the host one launch.
#pragma once

#include <cstddef>
#include <list>

#include "backend/step.h"
#include "base/function_ref.h"
#include "cuda/runtime.h"

namespace sluice::cuda {

class StepGraphs {
 public:
  // Runs the recording for the counts of `step`, in which every sequence has one new token. If there is none, it is
  // first made from what `issue` launches on `stream`.
  void replay(const Step& step, cudaStream_t stream, FunctionRef<void()> issue);
  void clear() { recordings_.clear(); }

 private:
  using Executable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

  struct Recording {
    size_t sequences;
    size_t output_rows;
    Executable graph;
  };

  static Executable record(cudaStream_t stream, FunctionRef<void()> issue);

  std::list<Recording> recordings_;  // the most recently used first
};

}  // namespace sluice::cuda
