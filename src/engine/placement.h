// Chooses the devices that a model runs on, and plans their memory.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "backend/accelerator.h"
#include "engine/load_options.h"
#include "engine/memory_use.h"
#include "engine/plan.h"
#include "model/executor.h"

namespace sluice {

// The CPU alone, a GPU alone, or both. With both, the CPU has the embedding, the first `cpu_layers`, and a share of the
// experts that the GPU lacks.
struct Placement {
  LoadOptions options;
  std::unique_ptr<Backend> cpu;
  std::unique_ptr<Accelerator> gpu;
  Plan plan;        // of the GPU's memory if there is one; check its `refusal`
  int threads = 0;  // of the CPU
  // With both.
  int cpu_layers = 0;
  MemoryUse host;  // each use at its largest; empty if the GPU has refused
  uint64_t host_minimum_bytes = 0;

  bool uses_both() const { return cpu && gpu; }
  // The one that ends the model.
  Backend& backend() const { return gpu ? *gpu : *cpu; }
  Stage stage(const Model& model) const { return uses_both() ? model.layers_from(cpu_layers) : model.whole(); }
  StepSize step_size(int tokens) const { return {tokens, options.sequences, plan.context, plan.verifies}; }
  std::string description() const;
};

// The stage's share of each. The window is the whole model's, since all stages number their window pages alike.
SequenceDemand sequence_demand(const Model& model, const Stage& stage, PageType page_type);
OwnShape own_shape(const Model& model, const Stage& stage);

// Reads no weights. Says so where a GPU is present but goes unused.
Placement choose_placement(const Model& model, const LoadOptions& options);

// The same with that GPU, whatever the options say of the device.
Placement place_with(std::unique_ptr<Accelerator> gpu, const Model& model, const LoadOptions& options);

}  // namespace sluice
