// Asynchronous reads from a model's files, by the fastest means that the system allows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/file.h"

namespace sluice {

// O_DIRECT's rule for offsets, lengths and addresses.
inline constexpr uint64_t read_alignment = 4096;
// The most reads that may be under way at once.
inline constexpr int read_queue_depth = 32;

class Read {
 public:
  virtual ~Read() = default;
  // With what pread would return, or minus its errno. Called on one of the reader's threads, never within `submit`.
  virtual void finish(int64_t result) = 0;

  int file = 0;
  uint64_t offset = 0;
  std::span<std::byte> to;
};

// Any thread may submit. Every read must have finished before the reader is destroyed.
class Reader {
 public:
  virtual ~Reader() = default;
  virtual void submit(Read& read) = 0;
};

// Reads go around the page cache, which would hold a second copy outside the budget. The exception is files that are
// there already, if `read_once`: nothing will be evicted and read again. Says so where it has to fall back.
std::unique_ptr<Reader> open_reader(std::span<const File> files, bool read_once);

// The two mechanisms. This one gives nothing, and leaves the files alone, where the system refuses io_uring.
std::unique_ptr<Reader> open_uring_reader(std::vector<File>& files);
std::unique_ptr<Reader> open_thread_reader(std::vector<File> files, bool drop_cached_pages);

}  // namespace sluice
