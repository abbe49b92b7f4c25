#include "hub/model_name.h"

#include "base/error.h"

namespace sluice::hub {
namespace {

// The hub's own rules for either half of a repository's name.
bool is_valid_half(std::string_view half) {
  constexpr size_t longest = 96;
  constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
  constexpr std::string_view inner_only = "-.";
  constexpr size_t absent = std::string_view::npos;
  return !half.empty() && half.size() <= longest && half.find_first_not_of(letters) == absent &&
         inner_only.find(half.front()) == absent && inner_only.find(half.back()) == absent &&
         half.find("--") == absent && half.find("..") == absent;
}

}  // namespace

std::optional<ModelName> try_parse_model_name(std::string_view text) {
  const std::string_view repository = text.substr(0, text.find(':'));
  const std::string_view suffix = text.substr(repository.size());
  const size_t slash = repository.find('/');
  if (slash == std::string_view::npos || suffix == ":" || !is_valid_half(repository.substr(0, slash)) ||
      !is_valid_half(repository.substr(slash + 1))) {
    return std::nullopt;
  }
  return ModelName{std::string(repository), std::string(suffix.substr(suffix.empty() ? 0 : 1))};
}

ModelName parse_model_name(std::string_view text) {
  std::optional<ModelName> name = try_parse_model_name(text);
  if (!name) {
    fail<UsageError>("'{}' is not the name of a model on the hub. Write org/repo or org/repo:TAG.", text);
  }
  return *std::move(name);
}

}  // namespace sluice::hub
