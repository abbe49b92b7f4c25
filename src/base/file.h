// Files opened for reading, with errors that name them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace sluice {

class File {
 public:
  // `extra_flags` are open(2)'s, beside O_RDONLY.
  explicit File(const std::filesystem::path& path, int extra_flags = 0);
  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  // As it was when opened.
  uint64_t size_bytes() const { return size_bytes_; }
  // Whether anything has touched it since then. A write moves the time before it moves any byte.
  bool has_changed() const;

  // Fills all of `out`, or fails.
  void read(uint64_t offset, std::span<std::byte> out) const;

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
  uint64_t size_bytes_ = 0;
  int64_t changed_ns_ = 0;
};

// All of a file or a pipe; "-" is standard input. More than `limit_bytes` is refused.
std::string read_whole_file(const std::filesystem::path& path, uint64_t limit_bytes);
// What an error calls that path.
std::string input_name(const std::filesystem::path& path);

// Fails where the text starts with UTF-16's byte order mark.
void refuse_utf16(std::string_view text, std::string_view name);

}  // namespace sluice
