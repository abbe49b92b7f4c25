// The store's files: private to their owner, written atomically, and kept out of the page cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "engine/store/entry.h"

namespace sluice::store {

// Makes the missing folders of a path, for this user alone. Returns 0 or an errno.
int make_private_folders(const std::filesystem::path& path);

// The user may name any folder, so nothing in it is changed but regular files that are named as entries, in this
// user's own subfolders that are named for a model. It keeps no state: any thread or process may work beside it.
class Folder {
 public:
  // Fails where the path, or the model's subfolder, is another user's or is no folder. One that cannot be made is
  // tried again with each write.
  Folder(std::filesystem::path path, const PrefixKey& model);

  const std::filesystem::path& path() const { return path_; }

  // The entries of all models, sorted by name. Removes the temporary files of writers that have died.
  std::vector<Listed> list() const;
  // How much more may be written while leaving the disk some room: negative where it is short of that already.
  std::optional<int64_t> room_bytes() const;

  // These return 0, or an errno value. Buffers are whole blocks, and aligned to one.
  // Fills `out` from the start of an entry, whose file must be of `file_bytes`.
  int read(const EntryName& name, uint64_t file_bytes, std::span<std::byte> out) const;
  int write(const EntryName& name, std::span<const std::byte> entry, int64_t used_ns) const;
  int stamp(const EntryName& name, int64_t used_ns) const;
  void remove(const EntryName& name) const;

 private:
  std::filesystem::path path_of(const PrefixKey& model) const { return path_ / folder_name(model); }

  std::filesystem::path path_;
};

}  // namespace sluice::store
