// The model as Codex wants it described, in the `models` array of GET /v1/models.
#pragma once

#include "base/json.h"
#include "server/service.h"

namespace sluice::server {

Json codex_catalog(const ModelCard& card);

}  // namespace sluice::server
