#include "experts/reader.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/log.h"
#include "base/pages.h"

namespace sluice {
namespace {

std::vector<File> reopen(std::span<const File> files, int flags) {
  std::vector<File> opened;
  for (const File& file : files) {
    opened.emplace_back(file.path(), flags);
  }
  return opened;
}

// Some file systems refuse the flag when the file is opened, and some only when it is read.
std::optional<std::vector<File>> reopen_direct(std::span<const File> files) {
  try {
    std::vector<File> opened = reopen(files, O_DIRECT);
    const Pages probe(read_alignment);
    const auto reads = [&](const File& file) { return pread(file.descriptor(), probe.data(), read_alignment, 0) >= 0; };
    return std::ranges::all_of(opened, reads) ? std::optional(std::move(opened)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool mostly_cached(const File& file) {
  void* mapping = mmap(nullptr, file.size_bytes(), PROT_NONE, MAP_SHARED, file.descriptor(), 0);
  if (mapping == MAP_FAILED) {
    return false;
  }
  constexpr uint64_t samples = 64;
  uint64_t cached = 0;
  for (uint64_t i = 0; i < samples; ++i) {
    const uint64_t offset = round_down(file.size_bytes() / samples * i, sysconf(_SC_PAGESIZE));
    unsigned char state = 0;
    cached += mincore(static_cast<std::byte*>(mapping) + offset, 1, &state) == 0 ? state & 1U : 0;
  }
  munmap(mapping, file.size_bytes());
  return cached >= samples * 3 / 4;
}

}  // namespace

std::unique_ptr<Reader> open_reader(std::span<const File> files, bool read_once) {
  if (read_once && std::ranges::all_of(files, mostly_cached)) {
    return open_thread_reader(reopen(files, 0), false);
  }
  std::optional<std::vector<File>> direct = reopen_direct(files);
  if (!direct) {
    note("this file system refuses O_DIRECT, so experts are read through the page cache. A local disk is faster.");
    return open_thread_reader(reopen(files, 0), !read_once);
  }
  if (std::unique_ptr<Reader> reader = open_uring_reader(*direct)) {
    return reader;
  }
  note("this system refuses io_uring, so experts are read by threads, which costs a little speed.");
  return open_thread_reader(std::move(*direct), false);
}

}  // namespace sluice
