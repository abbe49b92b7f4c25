// The files of a repository at one commit.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::hub {

struct RepositoryFile {
  std::string path;
  uint64_t bytes = 0;
  std::string git_sha1;  // for a file in large-file storage, that of its pointer
  std::string sha256;    // only for a file in large-file storage
  std::string xet_hash;  // unused here, but huggingface_hub looks for it in a listing that we store

  // The checksum of the content, which is also its name in the cache. Empty for a file known only from a snapshot.
  const std::string& checksum() const { return sha256.empty() ? git_sha1 : sha256; }
};

using Listing = std::vector<RepositoryFile>;

inline constexpr size_t listing_file_limit = 20'000;

// True if the path and the checksums, which all become names on disk, cannot lead out of the cache.
bool is_well_formed(const RepositoryFile& file);

// Null if there is none.
const RepositoryFile* find_file(const Listing& files, std::string_view path);

uint64_t total_bytes(const Listing& files);

}  // namespace sluice::hub
