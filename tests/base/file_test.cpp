#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <thread>

#include <gmock/gmock.h>

#include "support/error_message.h"
#include "support/temporary_folder.h"

namespace sluice {
namespace {

using testing::error_message;
using ::testing::HasSubstr;
using testing::TemporaryFolder;

std::string read_range(const File& file, uint64_t offset, size_t bytes) {
  std::string text(bytes, '\0');
  file.read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

TEST(File, ReadsARangeWhateverThePathsLetters) {
  const TemporaryFolder folder;
  const File file(folder.write("my modèles/a", "0123456789"));
  EXPECT_EQ(file.size_bytes(), 10U);
  EXPECT_EQ(read_range(file, 7, 3), "789");
}

TEST(File, ErrorsNameTheFile) {
  const TemporaryFolder folder;
  EXPECT_THAT(error_message([&] { File(folder.path() / "absent"); }), HasSubstr("absent: No such file"));
  EXPECT_THAT(error_message([&] { read_whole_file(folder.path(), 1 << 20); }), HasSubstr("Is a directory"));
}

TEST(File, TruncationWhileOpenIsAnErrorAndNotAShortRead) {
  const TemporaryFolder folder;
  const File file(folder.write("a", "0123456789"));
  std::filesystem::resize_file(file.path(), 5);
  EXPECT_THAT(error_message([&] { read_range(file, 2, 6); }), HasSubstr("ends before byte 8"));
}

TEST(File, LastOwnerClosesTheDescriptor) {
  const TemporaryFolder folder;
  int descriptor = -1;
  {
    File kept(folder.write("a", "a"));
    {
      File first(folder.write("b", "b"));
      descriptor = first.descriptor();
      File second(std::move(first));
      kept = std::move(second);
    }
    EXPECT_EQ(read_range(kept, 0, 1), "b");
  }
  EXPECT_EQ(fcntl(descriptor, F_GETFD), -1);
}

TEST(WholeFile, MayBeAsLargeAsTheLimitAndNoLarger) {
  const TemporaryFolder folder;
  const std::string text(200'000, 'x');
  const std::filesystem::path path = folder.write("a", text);
  EXPECT_EQ(read_whole_file(path, text.size()), text);
  EXPECT_THAT(error_message([&] { read_whole_file(path, text.size() - 1); }), HasSubstr("larger than the limit"));
  EXPECT_EQ(read_whole_file(folder.write("empty", ""), 0), "");
}

TEST(WholeFile, MayBeAPipe) {
  const TemporaryFolder folder;
  const std::string text(200'000, 'x');
  ASSERT_EQ(mkfifo((folder.path() / "pipe").c_str(), 0600), 0);
  const std::jthread writer([&] { folder.write("pipe", text); });
  EXPECT_EQ(read_whole_file(folder.path() / "pipe", text.size()), text);
}

}  // namespace
}  // namespace sluice
