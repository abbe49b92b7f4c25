// Sluice's folders in the user's home, as the XDG Base Directory Specification places them. They may not exist yet.
#pragma once

#include <filesystem>
#include <optional>

#include "base/environment.h"

namespace sluice {

// Empty where neither `variable` nor HOME is set.
inline std::optional<std::filesystem::path> user_folder(const char* variable, const char* default_in_home) {
  if (const std::optional<std::string> folder = environment_variable(variable)) {
    return std::filesystem::path(*folder) / "sluice";
  }
  const std::optional<std::string> home = environment_variable("HOME");
  return home ? std::optional(std::filesystem::path(*home) / default_in_home / "sluice") : std::nullopt;
}

// For what the user has installed.
inline std::optional<std::filesystem::path> data_folder() { return user_folder("XDG_DATA_HOME", ".local/share"); }

// For what can be made again.
inline std::optional<std::filesystem::path> cache_folder() { return user_folder("XDG_CACHE_HOME", ".cache"); }

// For what has been found out about this machine.
inline std::optional<std::filesystem::path> state_folder() { return user_folder("XDG_STATE_HOME", ".local/state"); }

}  // namespace sluice
