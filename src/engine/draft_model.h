// Gives a model its drafter, before it is planned.
#pragma once

#include <filesystem>

#include "model/model.h"

namespace sluice {

// Each fails, with the reason, where there is no such drafter or it cannot serve this model.
void add_prediction_head(Model& model, const Checkpoint& checkpoint);
void add_draft_model(Model& model, const Checkpoint& checkpoint, const std::filesystem::path& path);

}  // namespace sluice
