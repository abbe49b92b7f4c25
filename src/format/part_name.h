// File names of the form STEM-00002-of-00005.EXTENSION, which split GGUFs and sharded safetensors share.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace sluice {

struct PartName {
  std::string stem;       // with the folder
  std::string extension;  // with the dot
  int number = 0;         // from 1
  int count = 0;

  // Empty where the name is of another form. Links are not followed: in the Hugging Face cache, only they have names.
  static std::optional<PartName> parse(const std::filesystem::path& path);

  std::filesystem::path sibling(int sibling_number) const;
  // Fails, naming the first that is missing, unless all the parts are there.
  void require_all() const;
};

}  // namespace sluice
