#include "hub/partial_blob.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/file.h"
#include "base/sizes.h"
#include "hub/cache_remedies.h"

namespace sluice::hub {
namespace {

constexpr uint64_t read_bytes = 256 * kib;
// A container's memory limit counts the page cache too.
constexpr uint64_t release_interval_bytes = 32 * mib;

}  // namespace

PartialBlob::PartialBlob(const std::filesystem::path& path, RepositoryFile file)
    : file_(std::move(file)), output_(path, cache_remedies), checksum_(file_) {
  const File earlier(path);
  if (earlier.size_bytes() > file_.bytes) {
    restart();
    return;
  }
  std::vector<std::byte> piece;
  while (size_bytes_ < earlier.size_bytes()) {
    piece.resize(std::min(read_bytes, earlier.size_bytes() - size_bytes_));
    earlier.read(size_bytes_, piece);
    count(piece);
  }
}

void PartialBlob::append(std::span<const std::byte> bytes) {
  output_.write(size_bytes_, bytes);
  count(bytes);
}

void PartialBlob::restart() {
  output_.truncate();
  checksum_ = Checksum(file_);
  size_bytes_ = 0;
}

bool PartialBlob::publish(const std::filesystem::path& destination) {
  if (checksum_.finish() != file_.checksum()) {
    restart();
    return false;
  }
  output_.publish(destination);
  return true;
}

void PartialBlob::count(std::span<const std::byte> bytes) {
  checksum_.add(bytes);
  if (size_bytes_ % release_interval_bytes + bytes.size() >= release_interval_bytes) {
    output_.release_pages();
  }
  size_bytes_ += bytes.size();
}

}  // namespace sluice::hub
