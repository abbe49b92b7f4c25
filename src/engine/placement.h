// Chooses the device that a model runs on, and plans its memory there.
#pragma once

#include <memory>

#include "engine/load_options.h"
#include "engine/plan.h"
#include "model/model.h"

namespace sluice {

struct Placement {
  std::unique_ptr<Backend> backend;
  Plan plan;  // of the back end's memory; check its `refusal`
  int sequences = 1;
  int threads = 0;  // that compute, on a CPU
};

// Reads no weights. Says so where a GPU is present but goes unused.
Placement choose_placement(const Model& model, const LoadOptions& options);

}  // namespace sluice
