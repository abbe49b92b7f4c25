// Reads from several copies of a model at once, each on its own disk.
#pragma once

#include <functional>
#include <string>

#include "experts/reader.h"

namespace sluice {

struct CopyReader {
  std::string name;           // for a note
  std::vector<File> watched;  // none, or the files that it reads: it fails once one has changed
  std::unique_ptr<Reader> reader;
};

// Each read goes to the copy that would finish it first, by its queue and by its speed of late. While queues are deep,
// the copies therefore share the bytes in proportion to their speeds. One that fails is dropped with a note, and the
// others repeat its reads; only the last one's failures are the caller's.
// `file_bytes` are the sizes of the files, which are the same in all copies. `clock` gives seconds.
std::unique_ptr<Reader> share_reads(std::vector<CopyReader> copies, std::vector<uint64_t> file_bytes,
                                    std::function<double()> clock);

// As `open_reader`, with any number of `copies` of the files beside them.
std::unique_ptr<Reader> open_shared_reader(std::span<const File> files, std::vector<std::vector<File>> copies,
                                           bool read_once);

}  // namespace sluice
