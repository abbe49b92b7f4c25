// Reduces config.json, in any of the forms that transformers has written over the years, to one flat form.
#pragma once

#include <filesystem>

#include "format/metadata.h"

namespace sluice {

// A file named config.json brings in the generation_config.json and hf_quant_config.json beside it.
Metadata read_json_config(const std::filesystem::path& path);

}  // namespace sluice
