// A model's settings, read with their ranges checked.
#pragma once

#include <optional>
#include <string_view>

#include "format/metadata.h"

namespace sluice {

// With no fallback, an absent setting is an error.
class Settings {
 public:
  explicit Settings(const Metadata& config) : config_(config) {}

  const Metadata& raw() const { return config_; }

  // From 1 to `most`.
  int count(std::string_view key, int most, std::optional<int> fallback = {}) const;
  // A count that the kernels can work on in whole vectors.
  int width(std::string_view key, int most, std::optional<int> fallback = {}) const;
  // Positive and finite.
  float factor(std::string_view key, std::optional<float> fallback = {}) const;
  bool flag(std::string_view key, bool fallback = false) const { return config_.flag(key).value_or(fallback); }

  // Fails, saying that the model has `feature` and Sluice does not.
  [[noreturn]] void refuse(std::string_view feature) const;

 private:
  [[noreturn]] void missing(std::string_view key) const;

  const Metadata& config_;
};

}  // namespace sluice
