#include "engine/model_copies.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <optional>

#include "base/error.h"
#include "base/log.h"
#include "base/progress_bar.h"
#include "base/sizes.h"
#include "base/user_folders.h"
#include "engine/prefix_key.h"
#include "engine/store/folder.h"

namespace sluice {
namespace {

class Comparison {
 public:
  Comparison(const File& file, const File& copy, uint64_t piece_bytes)
      : file_(file), copy_(copy), ours_(piece_bytes), theirs_(piece_bytes) {}

  // Returns the size of the piece.
  uint64_t check_piece(uint64_t offset) {
    const uint64_t bytes = std::min<uint64_t>(ours_.size(), file_.size_bytes() - offset);
    file_.read(offset, {ours_.data(), bytes});
    copy_.read(offset, {theirs_.data(), bytes});
    if (std::memcmp(ours_.data(), theirs_.data(), bytes) != 0) {
      fail("{} differs from {} at byte {}. Copy it again, or leave out that --copy.", copy_.path().string(),
           file_.path().string(), offset + (std::ranges::mismatch(ours_, theirs_).in1 - ours_.begin()));
    }
    return bytes;
  }

 private:
  const File& file_;
  const File& copy_;
  std::vector<std::byte> ours_;
  std::vector<std::byte> theirs_;
};

std::filesystem::path existing_copy(const std::filesystem::path& path) {
  if (struct stat status{}; stat(path.c_str(), &status) != 0) {
    fail("cannot open '{}': {}. Correct that --copy, or leave it out.", path.string(), describe_errno(errno));
  }
  return path;
}

bool is_same_file(const File& one, const File& other) {
  std::error_code ignored;
  return std::filesystem::equivalent(one.path(), other.path(), ignored);
}

void compare_samples(const File& file, const File& copy) {
  if (is_same_file(file, copy)) {
    fail("{} is the model's own file. Give --copy one on another disk.", copy.path().string());
  }
  if (copy.size_bytes() != file.size_bytes()) {
    fail("{} has {} bytes, but {} has {}. Give --copy a whole copy of that very file.", copy.path().string(),
         copy.size_bytes(), file.path().string(), file.size_bytes());
  }
  constexpr uint64_t samples = 16;
  Comparison comparison(file, copy, 4 * kib);
  for (uint64_t i = 0; i < samples; ++i) {
    comparison.check_piece(file.size_bytes() / samples * i);
  }
}

void compare_whole(const File& file, const File& copy) {
  note("comparing {} with the model's own, which is done once.", copy.path().string());
  ProgressBar bar(file.size_bytes(), 0);
  Comparison comparison(file, copy, 2 * mib);
  for (uint64_t offset = 0, bytes = 0; offset < file.size_bytes(); offset += bytes) {
    bytes = comparison.check_piece(offset);
    bar.advance(bytes);
    for (const File* each : {&file, &copy}) {  // or they would push all else out of the page cache
      posix_fadvise(each->descriptor(), static_cast<off_t>(offset), static_cast<off_t>(bytes), POSIX_FADV_DONTNEED);
    }
  }
}

// Any write moves a file's change time, which no program can set back.
PrefixKey with_version_of(const File& file, const PrefixKey& key) {
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0) {
    fail("cannot examine {}: {}. Check the file and its disk.", file.path().string(), describe_errno(errno));
  }
  const std::array<int64_t, 6> facts{static_cast<int64_t>(status.st_ino),
                                     status.st_size,
                                     status.st_mtim.tv_sec,
                                     status.st_mtim.tv_nsec,
                                     status.st_ctim.tv_sec,
                                     status.st_ctim.tv_nsec};
  return key.then(std::bit_cast<std::array<int32_t, 12>>(facts));
}

std::optional<std::filesystem::path> mark_of_sameness(const File& file, const File& copy) {
  const PrefixKey key = with_version_of(copy, with_version_of(file, {}));
  const std::optional<std::filesystem::path> folder = cache_folder();
  return folder ? std::optional(*folder / "copies" / digits_of(key)) : std::nullopt;
}

}  // namespace

std::vector<std::vector<File>> open_copies(std::span<const File> files, std::span<const std::string> paths) {
  std::vector<std::vector<File>> copies;
  for (const std::filesystem::path path : paths) {
    const bool is_folder = std::filesystem::is_directory(existing_copy(path));
    std::vector<File>& copy = copies.emplace_back();
    for (const File& file : files) {
      const std::filesystem::path namesake = (is_folder ? path : path.parent_path()) / file.path().filename();
      const File& counterpart = copy.emplace_back(existing_copy(is_folder || files.size() > 1 ? namesake : path));
      compare_samples(file, counterpart);
      if (std::ranges::any_of(copies.begin(), copies.end() - 1, [&](const auto& earlier) {
            return is_same_file(earlier[copy.size() - 1], counterpart);
          })) {
        fail("--copy names {} twice. Give each copy once.", counterpart.path().string());
      }
    }
  }
  return copies;
}

void compare_copy(std::span<const File> files, std::span<const File> copy) {
  for (size_t i = 0; i < files.size(); ++i) {
    const std::optional<std::filesystem::path> mark = mark_of_sameness(files[i], copy[i]);
    if (std::error_code ignored; mark && std::filesystem::exists(*mark, ignored)) {
      continue;
    }
    compare_whole(files[i], copy[i]);
    if (mark) {
      store::make_private_folders(mark->parent_path());
    }
    if (!mark || !std::ofstream(*mark)) {
      note("the next run will compare it again, as there is no cache folder to write in. Set XDG_CACHE_HOME.");
    }
  }
}

}  // namespace sluice
