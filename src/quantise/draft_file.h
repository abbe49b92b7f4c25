// A file that is written as NAME.partial, and becomes NAME only once it is whole and on the disk.
#pragma once

#include <filesystem>
#include <span>

#include "base/file.h"
#include "base/output_file.h"

namespace sluice {

// Fails where writing `destination` would destroy one of `sources`, or anything but a plain file named *.gguf.
void check_destination(const std::filesystem::path& destination, std::span<const File> sources);

// It is deleted unless it is published, even if a signal other than SIGKILL ends the process. So a process can have
// only one at a time.
class DraftFile {
 public:
  // Takes over what a killed run left. Fails where another process is writing it, or where `bytes` will not fit.
  DraftFile(const std::filesystem::path& destination, uint64_t bytes);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile() { discard(); }

  OutputFile& output() { return output_; }
  void publish();

 private:
  void discard();

  std::filesystem::path destination_;
  std::filesystem::path draft_;
  OutputFile output_;
};

}  // namespace sluice
