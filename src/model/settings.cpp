#include "model/settings.h"

#include "backend/operations.h"
#include "base/error.h"

namespace sluice {

int Settings::count(std::string_view key, int most, std::optional<int> fallback) const {
  if (!config_.contains(key) && !fallback) {
    missing(key);
  }
  const int64_t value = config_.contains(key) ? *config_.integer(key) : *fallback;
  if (value < 1 || value > most) {
    fail("{} gives {} as {}, but Sluice handles 1 to {}. Check the file against the model's source.", config_.source(),
         key, value, most);
  }
  return static_cast<int>(value);
}

int Settings::width(std::string_view key, int most, std::optional<int> fallback) const {
  const int value = count(key, most, fallback);
  if (value % width_multiple != 0) {
    refuse(fmt::format("a {} of {}, which is not a multiple of {}", key, value, width_multiple));
  }
  return value;
}

float Settings::factor(std::string_view key, std::optional<float> fallback) const {
  const std::optional<double> value = config_.number(key);
  if (!value) {
    return fallback ? *fallback : (missing(key), 0);
  }
  if (!(*value > 1e-30 && *value < 1e30)) {
    fail("{} gives {} as {}, but it must be positive and finite. Check the file against the model's source.",
         config_.source(), key, *value);
  }
  return static_cast<float>(*value);
}

void Settings::missing(std::string_view key) const {
  fail("{} does not give {}, which this architecture needs. Download the model again.", config_.source(), key);
}

void Settings::refuse(std::string_view feature) const {
  fail("{} describes a model with {}. Sluice does not run those: choose another model.", config_.source(), feature);
}

}  // namespace sluice
