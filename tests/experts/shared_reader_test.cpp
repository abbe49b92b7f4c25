#include "experts/shared_reader.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <deque>
#include <latch>

#include <gmock/gmock.h>

#include "base/sizes.h"
#include "experts/scripted_reader.h"
#include "experts/whole_read.h"

namespace sluice {
namespace {

// Serves its reads one after another, on a clock that the test moves.
struct PacedDisk final : Reader {
  void submit(Read& read) override {
    free_at_s = std::max(free_at_s, *now_s) + static_cast<double>(read.to.size()) / bytes_per_s;
    queue.emplace_back(free_at_s, &read);
  }

  const double* now_s = nullptr;
  double bytes_per_s = 0;
  double free_at_s = 0;
  std::deque<std::pair<double, Read*>> queue;
  int reads = 0;
};

class PacedDisks {
 public:
  explicit PacedDisks(const std::vector<double>& speeds) {
    std::vector<CopyReader> copies;
    for (const double bytes_per_s : speeds) {
      auto disk = std::make_unique<PacedDisk>();
      disk->now_s = &now_s_;
      disk->bytes_per_s = bytes_per_s;
      disks.push_back(disk.get());
      copies.push_back({"a copy", {}, std::move(disk)});
    }
    reader_ = share_reads(std::move(copies), {gib}, [this] { return now_s_; });
  }

  // Keeps `depth` reads under way, and returns the bytes a second of `count` in all.
  double run(int count, int depth) {
    const double start_s = now_s_;
    left_ = count;
    std::ranges::for_each(disks, [](PacedDisk* disk) { disk->reads = 0; });
    std::vector<Repeated> reads(depth);
    for (Repeated& read : reads) {
      read.owner = this;
      read.to = memory_;
      read.finish(0);
    }
    for (int done = 0; done < count; ++done) {
      PacedDisk& disk =
          *std::ranges::min(disks, {}, [](PacedDisk* it) { return it->queue.empty() ? 1e30 : it->queue[0].first; });
      const auto [end_s, read] = disk.queue.front();
      disk.queue.pop_front();
      now_s_ = end_s;
      ++disk.reads;
      read->finish(mib);
    }
    return static_cast<double>(count * mib) / (now_s_ - start_s);
  }

  std::vector<PacedDisk*> disks;

 private:
  struct Repeated final : Read {
    void finish(int64_t /*result*/) override {
      if (owner->left_-- > 0) {
        owner->reader_->submit(*this);
      }
    }
    PacedDisks* owner = nullptr;
  };

  double now_s_ = 0;
  int left_ = 0;
  std::vector<std::byte> memory_ = std::vector<std::byte>(mib);
  std::unique_ptr<Reader> reader_;
};

TEST(SharedReader, CopiesShareTheBytesInProportionToTheirSpeeds) {
  PacedDisks rig({1e9, 3.5e9, 0.5e9});
  EXPECT_GT(rig.run(5000, 16), 0.98 * 5e9);
  EXPECT_NEAR(rig.disks[0]->reads, 1000, 30);
  EXPECT_NEAR(rig.disks[2]->reads, 500, 30);
}

TEST(SharedReader, SlowCopyHardlyHoldsUpAShallowQueue) {
  PacedDisks rig({0.1e9, 4e9});
  EXPECT_GT(rig.run(5000, 2), 0.97 * 4e9);
}

TEST(SharedReader, CopyThatStalledGetsItsShareBack) {
  PacedDisks rig({2e9, 1e7});
  rig.run(2000, 16);
  EXPECT_LT(rig.disks[1]->reads, 20);
  rig.disks[1]->bytes_per_s = 2e9;
  rig.run(3000, 16);
  EXPECT_GT(rig.run(1000, 16), 0.95 * 4e9);
}

// Two stand-ins over one file, which does not end with a block.
class SharedReaderTest : public ::testing::Test {
 protected:
  static constexpr uint64_t piece_bytes = 3 * read_alignment;
  static constexpr int pieces = 40;

  SharedReaderTest() : contents(pieces * piece_bytes - 2 * read_alignment - 100) {
    std::ranges::generate(contents, [random = std::mt19937(1)]() mutable { return static_cast<std::byte>(random()); });
    std::vector<CopyReader> copies;
    for (const int index : {0, 1}) {
      auto disk = std::make_unique<testing::ScriptedReader>(contents, index);
      disks[index] = disk.get();
      copies.push_back({index == 0 ? "first.gguf" : "second.gguf", {}, std::move(disk)});
    }
    reader = share_reads(std::move(copies), {contents.size()}, [] { return 0.0; });
  }

  // Returns how many pieces failed. With none, the bytes must be the file's.
  int read_whole() {
    struct Piece final : WholeRead {
      void end(int failure) override {
        has_failed = failure != 0;
        ended->count_down();
      }
      std::latch* ended = nullptr;
      bool has_failed = false;
    };
    std::vector<std::byte> memory(pieces * piece_bytes);
    std::array<Piece, pieces> all;
    std::latch ended(pieces);
    hold(true);
    for (int i = 0; i < pieces; ++i) {
      all[i].ended = &ended;
      all[i].offset = i * piece_bytes;
      all[i].to = std::span(memory).subspan(i * piece_bytes, piece_bytes);
      all[i].start(*reader, std::min(piece_bytes, contents.size() - i * piece_bytes));
    }
    hold(false);
    ended.wait();
    const auto failures = static_cast<int>(std::ranges::count(all, true, &Piece::has_failed));
    EXPECT_TRUE(failures > 0 || std::ranges::equal(contents, std::span(memory).first(contents.size())));
    return failures;
  }

  void hold(bool held) {
    std::ranges::for_each(disks, [&](testing::ScriptedReader* disk) { disk->hold(held); });
  }

  void answer(int disk, int64_t result) {
    disks[disk]->set_script([result](const Read&, int64_t, std::mt19937&) { return result; });
  }

  std::vector<std::byte> contents;
  std::array<testing::ScriptedReader*, 2> disks{};
  std::unique_ptr<Reader> reader;
};

TEST_F(SharedReaderTest, InterruptedReadsAndTheFilesEndDropNoCopy) {
  for (testing::ScriptedReader* disk : disks) {
    disk->set_script([](const Read&, int64_t count, std::mt19937& random) -> int64_t {
      return random() % 3 == 0 ? -EINTR : std::min<int64_t>(count, read_alignment);
    });
  }
  ::testing::internal::CaptureStderr();
  EXPECT_EQ(read_whole(), 0);
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
  EXPECT_FALSE(disks[0]->offsets().empty() || disks[1]->offsets().empty());
}

TEST_F(SharedReaderTest, FailingCopyIsDroppedWithOneNoteAndTheLastIsKept) {
  answer(0, -EIO);
  ::testing::internal::CaptureStderr();
  EXPECT_EQ(read_whole(), 0);
  const size_t asked = disks[0]->offsets().size();
  answer(1, -EIO);
  EXPECT_EQ(read_whole(), pieces);
  disks[1]->set_script({});
  EXPECT_EQ(read_whole(), 0);
  EXPECT_EQ(disks[0]->offsets().size(), asked);
  const std::string notes = ::testing::internal::GetCapturedStderr();
  EXPECT_THAT(notes, ::testing::HasSubstr("first.gguf: Input/output error"));
  EXPECT_EQ(std::ranges::count(notes, '\n'), 1);
}

TEST_F(SharedReaderTest, CopyThatIsCutShortIsDropped) {
  answer(1, 0);
  ::testing::internal::CaptureStderr();
  EXPECT_EQ(read_whole(), 0);
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), ::testing::HasSubstr("second.gguf: it was cut short"));
}

}  // namespace
}  // namespace sluice
