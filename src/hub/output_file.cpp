#include "hub/output_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <utility>

#include "base/error.h"

namespace sluice::hub {

OutputFile::OutputFile(std::filesystem::path path) : path_(std::move(path)) {
  make_folders(path_.parent_path());
  descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
  if (descriptor_ < 0) {
    fail_to_write(path_, errno);
  }
}

OutputFile::OutputFile(OutputFile&& other) noexcept
    : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) {
    close(descriptor_);
  }
}

void OutputFile::write(uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count >= 0) {
      offset += static_cast<uint64_t>(count);
      bytes = bytes.subspan(static_cast<size_t>(count));
    } else if (errno != EINTR) {
      fail_to_write(path_, errno);
    }
  }
}

void OutputFile::truncate() {
  if (ftruncate(descriptor_, 0) != 0) {
    fail_to_write(path_, errno);
  }
}

void OutputFile::release_pages() const { posix_fadvise(descriptor_, 0, 0, POSIX_FADV_DONTNEED); }

void OutputFile::publish(const std::filesystem::path& destination) {
  // EINVAL: this file system has no fsync.
  if ((fsync(descriptor_) != 0 && errno != EINVAL) || std::rename(path_.c_str(), destination.c_str()) != 0) {
    fail_to_write(destination, errno);
  }
  path_ = destination;
}

// Some network file systems have no flock. There the work goes on unlocked: two writers put the same bytes at the
// same offsets.
bool OutputFile::try_lock() { return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

void OutputFile::lock() {
  while (flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) {
  }
}

void fail_to_write(const std::filesystem::path& path, int number) {
  const bool is_full = number == ENOSPC || number == EDQUOT || number == EFBIG;
  fail("cannot write {}: {}. {}", path.string(), describe_errno(number),
       is_full ? "Make room, then run the command again: the download resumes."
               : "Check its permissions, or set HF_HUB_CACHE to a folder that you may write to.");
}

void make_folders(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    fail_to_write(folder, error.value());
  }
}

}  // namespace sluice::hub
