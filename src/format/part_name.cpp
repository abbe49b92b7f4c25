#include "format/part_name.h"

#include <algorithm>
#include <string_view>

#include "base/error.h"

namespace sluice {

std::optional<PartName> PartName::parse(const std::filesystem::path& path) {
  constexpr std::string_view form = "-#####-of-#####";
  const std::string whole = std::filesystem::path(path).replace_extension().string();
  if (whole.size() < form.size()) {
    return std::nullopt;
  }
  const std::string suffix = whole.substr(whole.size() - form.size());
  const auto fits = [](char letter, char wanted) {
    return wanted == '#' ? letter >= '0' && letter <= '9' : letter == wanted;
  };
  if (!std::ranges::equal(suffix, form, fits)) {
    return std::nullopt;
  }
  const PartName name{.stem = whole.substr(0, whole.size() - form.size()),
                      .extension = path.extension().string(),
                      .number = std::stoi(suffix.substr(form.find('#'))),
                      .count = std::stoi(suffix.substr(form.rfind('-') + 1))};
  return name.number >= 1 && name.number <= name.count ? std::optional(name) : std::nullopt;
}

std::filesystem::path PartName::sibling(int sibling_number) const {
  return fmt::format("{}-{:05}-of-{:05}{}", stem, sibling_number, count, extension);
}

void PartName::require_all() const {
  for (int part = 1; part <= count; ++part) {
    std::error_code ignored;
    if (!std::filesystem::exists(sibling(part), ignored)) {
      fail(
          "{} is missing: it is part {} of {} of this model. Put all the parts in one folder, or run `sluice pull` "
          "again.",
          sibling(part).string(), part, count);
    }
  }
}

}  // namespace sluice
