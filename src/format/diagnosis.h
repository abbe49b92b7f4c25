// Says what is wrong with a file that was meant to be a model's.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/file.h"

namespace sluice {

// Opens a file, unless it is one of the things that turn up under a model's name: an empty file, a Git LFS pointer, a
// web page, a PyTorch pickle, a link to nothing.
File open_model_file(const std::filesystem::path& path);

// The first `bytes` of a file, or all of a shorter one.
std::string first_bytes(const File& file, uint64_t bytes);

// `what_needs` reads as in "its tensors need".
[[noreturn]] void refuse_cut_short(const File& file, std::string_view what_needs, uint64_t needed_bytes);

template <class... Args>
[[noreturn]] void refuse_damaged(const File& file, fmt::format_string<Args...> fault, Args&&... args) {
  fail("{} is damaged: {}. Download or convert it again.", file.path().string(),
       fmt::format(fault, std::forward<Args>(args)...));
}

// A string from a file, made short and harmless to a terminal.
std::string printable(std::string_view text);

}  // namespace sluice
