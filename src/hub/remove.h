// Deletes one model from the cache.
#pragma once

#include <cstdint>
#include <filesystem>

#include "hub/model_name.h"

namespace sluice::hub {

// Deletes the named model in every revision, and returns the bytes freed. The repository's other models stay, and so
// does any blob that they share. A bare `org/repo` that holds no other model is deleted whole; one that could mean
// several GGUFs is refused, as is a model that is being downloaded.
uint64_t remove_model(const std::filesystem::path& cache, const ModelName& name);

}  // namespace sluice::hub
