// Brings a model from the hub into the cache.
#pragma once

#include <cstdint>

#include "hub/lookup.h"
#include "hub/settings.h"

namespace sluice::hub {

struct Pulled {
  CachedModel model;
  uint64_t downloaded_bytes = 0;
};

// Downloads what the cache lacks of the model's newest revision. Until that is whole, the earlier one stays current.
// Throws Unavailable if the hub cannot say what the repository holds.
Pulled pull_model(const Settings& settings, const Request& request);

// The cached model, without asking the hub for a newer one; only an absent model is pulled.
CachedModel find_or_pull_model(const Settings& settings, const Request& request);

}  // namespace sluice::hub
