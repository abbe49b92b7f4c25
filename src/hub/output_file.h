// A file in the cache that is open for writing, with errors that name it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

namespace sluice::hub {

class OutputFile {
 public:
  // Makes the file, and the folders above it, if absent. What it holds is kept.
  explicit OutputFile(std::filesystem::path path);
  OutputFile(OutputFile&& other) noexcept;
  OutputFile& operator=(OutputFile&&) = delete;
  ~OutputFile();

  const std::filesystem::path& path() const { return path_; }

  void write(uint64_t offset, std::span<const std::byte> bytes);
  void truncate();
  // Starts writing dirty pages out and drops the clean ones, so that a large file does not fill the page cache.
  void release_pages() const;
  // Gives the file its lasting name, once its bytes are on the disk.
  void publish(const std::filesystem::path& destination);

  // flock(2), as huggingface_hub takes it. The lock ends with this object, or with the process however that ends.
  bool try_lock();
  void lock();

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
};

// Names the remedy that fits an errno value.
[[noreturn]] void fail_to_write(const std::filesystem::path& path, int number);

void make_folders(const std::filesystem::path& folder);

}  // namespace sluice::hub
