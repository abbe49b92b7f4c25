// Keeps how much each of a model's experts is used, from one run to the next. docs/expert-cache.md has the format.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "engine/prefix_key.h"

namespace sluice {

// It only saves time, so nothing that goes wrong with it is an error.
class HeatFile {
 public:
  // The folder keeps the files of this many models, those last written.
  static constexpr size_t most_files = 64;

  HeatFile(const std::filesystem::path& folder, const PrefixKey& model, size_t experts);

  // As EvictionPolicy::habits. Nothing if the file is absent, damaged, or of another model or version.
  std::optional<std::vector<float>> read() const;
  // A reader sees the old file or the new one. The first failure gets a note.
  void write(std::span<const float> habits);

 private:
  std::vector<int32_t> with_header(std::span<const int32_t> shares) const;

  std::filesystem::path path_;
  PrefixKey model_;
  size_t experts_;
  bool has_written_ = false;
  bool has_failed_ = false;
};

}  // namespace sluice
