#include "quantise/draft_file.h"

#include "base/error.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

constexpr WriteRemedies remedies{.too_small = "Make room, or write to a larger disk.",
                                 .filled_up = "Make room, then run the command again.",
                                 .refused = "Check the path and its permissions, or write to another folder."};

fs::path draft_name(const fs::path& destination) { return fs::absolute(destination) += ".partial"; }

}  // namespace

void check_destination(const fs::path& destination, std::span<const File> sources) {
  std::error_code ignored;
  if (!destination.has_filename()) {
    fail<UsageError>("'{}' is not the name of a file. Name the GGUF to write.", destination.string());
  }
  for (const fs::path& path : {destination, draft_name(destination)}) {
    if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored)) {
      fail<UsageError>("{} exists, and is not a plain file. Name the GGUF to write.", path.string());
    }
    for (const File& source : sources) {
      if (fs::equivalent(path, source.path(), ignored)) {
        fail<UsageError>("{} holds the weights that are to be read. Write to another name.", path.string());
      }
    }
  }
}

DraftFile::DraftFile(const fs::path& destination, uint64_t bytes)
    : destination_(destination), output_(draft_name(destination), remedies) {
  // The other process may have published the file, and ended, since it was opened here.
  if (std::error_code ignored; !output_.try_lock() || !fs::exists(output_.path(), ignored)) {
    fail("another process is writing {}. Wait for it, or write to another name.", destination.string());
  }
  try {
    output_.truncate();
    require_room(output_.path().parent_path(), destination.string(), bytes, remedies);
  } catch (const Error&) {
    discard();
    throw;
  }
}

void DraftFile::discard() {
  if (std::error_code ignored; output_.path() != destination_) {
    fs::remove(output_.path(), ignored);
  }
}

}  // namespace sluice
