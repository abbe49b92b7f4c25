#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

#include "base/error.h"
#include "base/sizes.h"

namespace sluice {
namespace {

std::string read_to_end(int descriptor, const std::string& name, uint64_t expected_bytes, uint64_t limit_bytes) {
  std::string text;
  std::array<char, 64 * kib> piece{};
  text.reserve(expected_bytes <= limit_bytes ? expected_bytes : 0);
  while (expected_bytes <= limit_bytes && text.size() <= limit_bytes) {
    const ssize_t count = ::read(descriptor, piece.data(), piece.size());
    if (count == 0) {
      return text;
    }
    if (count > 0) {
      text.append(piece.data(), static_cast<size_t>(count));
    } else if (errno != EINTR) {
      fail("cannot read {}: {}. Check that it is a readable file.", name, describe_errno(errno));
    }
  }
  fail("{} is larger than the limit of {}. Check that it is the right file.", name, format_size(limit_bytes));
}

int64_t change_time_ns(const struct stat& status) {
  return int64_t{status.st_ctim.tv_sec} * 1'000'000'000 + status.st_ctim.tv_nsec;
}

}  // namespace

File::File(const std::filesystem::path& path, int extra_flags)
    : path_(path), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | extra_flags)) {
  if (descriptor_ < 0) {
    fail("cannot open {}: {}. Check the path and its permissions.", path.string(), describe_errno(errno));
  }
  struct stat status{};
  if (fstat(descriptor_, &status) == 0) {
    size_bytes_ = static_cast<uint64_t>(status.st_size);
    changed_ns_ = change_time_ns(status);
  }
}

File::File(File&& other) noexcept
    : path_(std::move(other.path_)),
      descriptor_(std::exchange(other.descriptor_, -1)),
      size_bytes_(other.size_bytes_),
      changed_ns_(other.changed_ns_) {}

File& File::operator=(File&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(descriptor_, other.descriptor_);
  std::swap(size_bytes_, other.size_bytes_);
  std::swap(changed_ns_, other.changed_ns_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) {
    close(descriptor_);
  }
}

bool File::has_changed() const {
  struct stat status{};
  return fstat(descriptor_, &status) != 0 || change_time_ns(status) != changed_ns_;
}

void File::read(uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset));
    if (count > 0) {
      offset += static_cast<uint64_t>(count);
      out = out.subspan(static_cast<size_t>(count));
    } else if (count == 0) {
      fail("{} ends before byte {}. It was cut short: download it again.", path_.string(), offset + out.size());
    } else if (errno != EINTR) {
      fail("cannot read {}: {}. Check the file and its disk.", path_.string(), describe_errno(errno));
    }
  }
}

std::string read_whole_file(const std::filesystem::path& path, uint64_t limit_bytes) {
  if (path == "-") {
    return read_to_end(STDIN_FILENO, input_name(path), 0, limit_bytes);
  }
  const File file(path);
  return read_to_end(file.descriptor(), path.string(), file.size_bytes(), limit_bytes);
}

std::string input_name(const std::filesystem::path& path) { return path == "-" ? "standard input" : path.string(); }

void refuse_utf16(std::string_view text, std::string_view name) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail("{} is saved as UTF-16. Save it as UTF-8.", name);
  }
}

}  // namespace sluice
