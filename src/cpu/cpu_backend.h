// The CPU back end's front door.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/backend.h"

namespace sluice::cpu {

// The instruction sets that this processor runs, best first. The last is always "scalar", the float32 reference.
std::vector<std::string> usable_isas();

std::unique_ptr<Backend> open_backend(const std::string& isa, int threads);

// log(sum(exp(values))), with the best of them. For logits, whichever back end made those.
float log_sum_exp(std::span<const float> values);

}  // namespace sluice::cpu
