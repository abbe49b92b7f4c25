// The checksum by which the hub names a file's content, computed as the bytes arrive.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "hub/listing.h"

struct evp_md_ctx_st;

namespace sluice::hub {

// SHA-256 for a file in large-file storage; for any other, git's SHA-1 of a blob.
class Checksum {
 public:
  explicit Checksum(const RepositoryFile& file);

  void add(std::span<const std::byte> bytes);
  // In hexadecimal. Nothing may be added afterwards.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace sluice::hub
