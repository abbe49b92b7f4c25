// How much of the host's memory a plan may use, and how much of that the program itself takes.
#pragma once

#include "engine/placement.h"

namespace sluice {

// A token of the context also has its id, log-probability and text on their way to the output.
inline constexpr uint64_t output_bytes_per_token = 128;

Budget host_budget(const LoadOptions& options);

// All that is not weights, context or scratch.
uint64_t program_bytes(const Model& model, const LoadOptions& options, int threads);

// What one snapshot takes of RAM; 0 where none are kept.
uint64_t snapshot_bytes(const Model& model, const LoadOptions& options);

}  // namespace sluice
