// Finds the text of a model's chat templates, wherever its files keep them, or among those built in.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "format/checkpoint.h"

namespace sluice {

struct TemplateSource {
  std::string text;
  std::string name;  // for errors
};

// A model may name other templates too, but no request chooses them.
struct TemplateSources {
  std::optional<TemplateSource> usual;
  std::optional<TemplateSource> tool_use;
};

TemplateSources find_template_sources(const Checkpoint& checkpoint);
TemplateSource read_template_file(const std::filesystem::path& path);

}  // namespace sluice
