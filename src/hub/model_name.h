// The name of a model on the hub: `org/repo[:TAG]`.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sluice::hub {

struct ModelName {
  std::string repository;  // "org/repo"; safe in a URL and, with "--" for its slash, as a folder's name
  std::string tag;         // a quantisation or a GGUF's file name; empty for the repository's default

  std::string text() const { return tag.empty() ? repository : repository + ':' + tag; }
};

// Nothing if no repository could have this name.
std::optional<ModelName> try_parse_model_name(std::string_view text);

// Throws UsageError instead.
ModelName parse_model_name(std::string_view text);

}  // namespace sluice::hub
