// Reads environment variables.
#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace sluice {

// One that is set but empty counts as absent.
inline std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

}  // namespace sluice
