// A file on its way into the cache. It keeps what an earlier run left, and gets its real name only once verified.
#pragma once

#include "base/output_file.h"
#include "hub/checksum.h"
#include "hub/listing.h"

namespace sluice::hub {

class PartialBlob {
 public:
  // The caller holds the blob's lock.
  PartialBlob(const std::filesystem::path& path, RepositoryFile file);

  uint64_t size_bytes() const { return size_bytes_; }

  void append(std::span<const std::byte> bytes);
  void restart();
  // If the checksum is wrong, restarts instead and returns false.
  bool publish(const std::filesystem::path& destination);

 private:
  void count(std::span<const std::byte> bytes);

  RepositoryFile file_;
  OutputFile output_;
  Checksum checksum_;
  uint64_t size_bytes_ = 0;
};

}  // namespace sluice::hub
