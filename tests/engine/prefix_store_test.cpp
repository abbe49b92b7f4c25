#include "engine/prefix_store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include <gmock/gmock.h>

#include "backend/operations.h"
#include "base/file.h"
#include "engine/store/entry.h"
#include "support/error_message.h"
#include "support/temporary_folder.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using Tokens = std::vector<int32_t>;

constexpr uint64_t page_bytes = 5000;  // so that there is padding
constexpr uint64_t entry_bytes = store::entry_bytes(page_bytes);
constexpr PrefixKey model{1, 2};
constexpr PrefixKey other_model{3, 4};

Tokens counting(int first, int count) {
  Tokens tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

Tokens pages_from(int first, int pages) { return counting(first, pages * page_tokens); }

// Differs for every key.
std::vector<std::byte> contents(const PrefixKey& key) {
  std::vector<std::byte> bytes(page_bytes);
  for (size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = static_cast<std::byte>((key.low >> (i % 8 * 8)) + i / 8);
  }
  return bytes;
}

std::span<const int32_t> page_at(const Tokens& tokens, size_t start) {
  return std::span(tokens).subspan(start, std::min<size_t>(page_tokens, tokens.size() - start));
}

std::vector<PrefixKey> keys_of(const Tokens& tokens) {
  std::vector<PrefixKey> keys;
  for (size_t start = 0; start < tokens.size(); start += page_tokens) {
    keys.push_back((keys.empty() ? PrefixKey{} : keys.back()).then(page_at(tokens, start)));
  }
  return keys;
}

void save(PrefixStore& store, const Tokens& tokens) {
  PrefixKey parent;
  for (size_t start = 0; start < tokens.size(); start += page_tokens) {
    const PrefixKey key = parent.then(page_at(tokens, start));
    store.save(parent, page_at(tokens, start),
               [&](std::span<std::byte> out) { std::ranges::copy(contents(key), out.begin()); });
    parent = key;
  }
}

// How many of the tokens come back. Whatever does must have the bytes that were saved.
int restored(PrefixStore& store, const Tokens& tokens) {
  int count = 0;
  for (PrefixKey parent; count < std::ssize(tokens) && count % page_tokens == 0;) {
    const std::optional<StoredPage> page = store.find(parent, page_at(tokens, count));
    const auto check = [&](std::span<const std::byte> bytes) {
      EXPECT_TRUE(std::ranges::equal(bytes, contents(page->key)));
    };
    if (!page || !store.load(*page, check)) {
      break;
    }
    count += page->matching_tokens;
    parent = page->key;
  }
  return count;
}

void replace(const fs::path& file, const std::string& bytes) { std::ofstream(file, std::ios::binary) << bytes; }

class StoredPrefixes : public ::testing::Test {
 protected:
  PrefixStore open(uint64_t limit_entries = 100, const PrefixKey& identity = model) const {
    return PrefixStore({root, limit_entries * entry_bytes, identity, page_bytes});
  }
  void keep(const Tokens& tokens, uint64_t limit_entries = 100, const PrefixKey& identity = model) const {
    PrefixStore store = open(limit_entries, identity);
    save(store, tokens);
  }
  int after_restart(const Tokens& tokens, uint64_t limit_entries = 100, const PrefixKey& identity = model) const {
    PrefixStore store = open(limit_entries, identity);
    return restored(store, tokens);
  }

  fs::path file_of(const Tokens& tokens, int page, const PrefixKey& identity = model) const {
    const std::vector<PrefixKey> keys = keys_of(tokens);
    return root / store::folder_name(identity) /
           store::file_name({identity, page > 0 ? keys[page - 1] : PrefixKey{}, keys[page]});
  }
  std::set<fs::path> files() const {
    std::set<fs::path> found;
    for (const fs::directory_entry& item : fs::recursive_directory_iterator(root)) {
      if (item.is_regular_file()) {
        found.insert(item);
      }
    }
    return found;
  }

  testing::TemporaryFolder folder;
  fs::path root = folder.path() / "a cache" / "préfixes";
};

TEST_F(StoredPrefixes, ComeBackAtOnceAndAfterARestart) {
  const Tokens tokens = counting(0, 5 * page_tokens + 7);
  {
    PrefixStore store = open();
    save(store, tokens);
    EXPECT_EQ(restored(store, tokens), tokens.size());
    EXPECT_EQ(store.stored_bytes(), 6 * entry_bytes);
  }
  EXPECT_EQ(after_restart(tokens), tokens.size());
  EXPECT_EQ(after_restart(counting(1, 100)), 0);
}

TEST_F(StoredPrefixes, MatchAsFarAsTheTokensAgree) {
  keep(counting(0, 150));
  Tokens edited = counting(0, 150);
  edited[100] = -1;
  EXPECT_EQ(after_restart(edited), 100);
  EXPECT_EQ(after_restart(counting(0, 70)), 70);
  EXPECT_EQ(after_restart(counting(0, 300)), 150);
}

TEST_F(StoredPrefixes, StartOfAPromptIsFoundAmongAnyNumberOfSiblings) {
  {
    PrefixStore store = open();
    for (int first = 0; first < 30; ++first) {
      save(store, counting(first, 20));
    }
  }
  EXPECT_EQ(after_restart(counting(0, 50)), 20);
}

TEST_F(StoredPrefixes, StoredPageIsNotCopiedAgainAndALongerOneReplacesItsStart) {
  keep(counting(0, 10));
  keep(counting(0, 30));
  EXPECT_EQ(files(), std::set{file_of(counting(0, 30), 0)});
  open().save({}, counting(0, 30), [](std::span<std::byte>) { ADD_FAILURE(); });
}

TEST_F(StoredPrefixes, FailureToCopyAPageLeavesTheStoreAsItWas) {
  PrefixStore store = open();
  for (int attempt = 0; attempt < 10; ++attempt) {
    EXPECT_THROW(store.save({}, counting(0, 9), [](std::span<std::byte>) { fail("no"); }), Error);
  }
  EXPECT_TRUE(store.is_ready());
  EXPECT_EQ(store.stored_bytes(), 0);
}

TEST_F(StoredPrefixes, EveryKindOfDamageDropsThatEntryAloneUntilItIsSavedAgain) {
  const Tokens tokens = pages_from(0, 3);
  keep(tokens);
  keep(tokens, 100, other_model);
  const fs::path file = file_of(tokens, 1);
  const std::string sound = read_whole_file(file, mib);
  std::map<std::string, std::string> damaged{
      {"empty", ""},
      {"header alone", sound.substr(0, store::block_bytes)},
      {"a byte short", sound.substr(0, sound.size() - 1)},
      {"a byte long", sound + '\0'},
      {"zeroed", std::string(sound.size(), '\0')},
      {"misnamed", read_whole_file(file_of(tokens, 2), mib)},
      {"another model's", read_whole_file(file_of(tokens, 1, other_model), mib)}};
  for (const size_t offset : {0, 8, 12, 15, 16, 31, 32, 48, 64, 80, 88, 343, 4095, 4096, 9095, 12287}) {
    (damaged["bit at " + std::to_string(offset)] = sound)[offset] ^= 1;
  }
  std::string& later = damaged["a later version, with its checksum"] = sound;
  ++later[8];
  store::write_checksum(std::as_writable_bytes(std::span(later)));

  for (const auto& [kind, bytes] : damaged) {
    replace(file, bytes);
    EXPECT_EQ(after_restart(tokens), page_tokens) << kind;
    EXPECT_FALSE(fs::exists(file)) << kind;
    keep(counting(0, 2 * page_tokens));
    EXPECT_EQ(after_restart(tokens), tokens.size()) << kind;
  }
}

TEST_F(StoredPrefixes, ChainDamagedThroughoutIsMendedByOnePrompt) {
  const Tokens tokens = pages_from(0, 4);
  keep(tokens);
  for (const fs::path& file : files()) {
    replace(file, std::string(entry_bytes, '\0'));
  }
  PrefixStore store = open();
  EXPECT_EQ(restored(store, tokens), 0);
  save(store, tokens);
  EXPECT_EQ(restored(store, tokens), tokens.size());
}

TEST_F(StoredPrefixes, DamagedHeaderGivesNoPartialMatch) {
  keep(counting(0, 40));
  std::string bytes = read_whole_file(file_of(counting(0, 40), 0), mib);
  bytes[88] = 7;  // the first token
  replace(file_of(counting(0, 40), 0), bytes);
  EXPECT_FALSE(open().find({}, Tokens{7, 1, 2}));
  EXPECT_TRUE(files().empty());
}

TEST_F(StoredPrefixes, ModelsShareTheLimitAndNothingElse) {
  keep(pages_from(0, 3), 4, other_model);
  EXPECT_EQ(after_restart(pages_from(0, 3), 4), 0);
  keep(pages_from(0, 3), 4);
  EXPECT_EQ(after_restart(pages_from(0, 3), 4, other_model), page_tokens);
  keep(pages_from(0, 4), 4);
  EXPECT_FALSE(fs::exists(root / store::folder_name(other_model)));
}

TEST_F(StoredPrefixes, ChainLongerThanTheLimitKeepsItsStart) {
  for (int round = 0; round < 2; ++round) {
    keep(pages_from(0, 12), 5);
    EXPECT_EQ(files().size(), 5);
    EXPECT_EQ(after_restart(pages_from(0, 12)), 5 * page_tokens);
  }
  EXPECT_EQ(after_restart(pages_from(0, 12), 2), 2 * page_tokens);
  keep(pages_from(0, 12), 0);
  EXPECT_FALSE(fs::exists(file_of(pages_from(0, 1), 0)));
}

TEST_F(StoredPrefixes, NumberOfEntriesIsBoundedWhateverTheirSize) {
  PrefixStore store = open(2000);
  save(store, pages_from(0, 1030));
  EXPECT_EQ(store.stored_bytes(), 1024 * entry_bytes);
}

TEST_F(StoredPrefixes, RingOfMisnamedFilesStillMakesWay) {
  for (const uint64_t key : {1, 2}) {
    const store::EntryName name{model, {0, key}, {0, 3 - key}};
    folder.write(root / store::folder_name(model) / store::file_name(name), std::string(entry_bytes, 'x'));
  }
  open(0);
  EXPECT_TRUE(files().empty());
}

// Prefixes by their tokens, with the time of their last use. Every page of a sequence is used at once, and the deepest
// of the least recent goes first.
class PlainStore {
 public:
  explicit PlainStore(size_t limit) : limit_(limit) {}

  void use(const Tokens& tokens, bool adds) {
    ++clock_;
    for (size_t end = page_tokens; end <= tokens.size(); end += page_tokens) {
      if (const Tokens prefix(tokens.begin(), tokens.begin() + static_cast<int>(end)); adds || used_.contains(prefix)) {
        used_[prefix] = clock_;
      }
    }
    const auto rank = [](const auto& entry) { return std::pair(entry.second, -std::ssize(entry.first)); };
    while (used_.size() > limit_) {
      used_.erase(std::ranges::min_element(used_, {}, rank));
    }
  }
  const std::map<Tokens, int>& prefixes() const { return used_; }

  int longest_match(const Tokens& tokens) const {
    ptrdiff_t longest = 0;
    for (const auto& [prefix, used] : used_) {
      longest = std::max(longest, std::ranges::mismatch(tokens, prefix).in1 - tokens.begin());
    }
    return static_cast<int>(longest);
  }

 private:
  size_t limit_;
  int clock_ = 0;
  std::map<Tokens, int> used_;
};

// Three ways on from each page, which part at its start or midway.
Tokens random_sequence(std::mt19937& random) {
  Tokens tokens((1 + random() % 7) * page_tokens);
  for (size_t start = 0; start < tokens.size(); start += page_tokens) {
    tokens[start + random() % 3 * 20] = 1;
  }
  return tokens;
}

TEST_F(StoredPrefixes, AgreeWithAPlainLeastRecentlyUsedStoreAcrossRestarts) {
  for (const size_t limit : {4, 20}) {
    fs::remove_all(root);
    std::mt19937 random(limit);
    PlainStore plain(limit);
    for (int life = 0; life < 25; ++life) {
      {
        PrefixStore store = open(limit);
        for (int request = 0; request < 8; ++request) {
          const Tokens tokens = random_sequence(random);
          ASSERT_EQ(restored(store, tokens), plain.longest_match(tokens));
          const bool adds = random() % 3 > 0;
          store.touch(keys_of(tokens));
          save(store, adds ? tokens : Tokens{});
          plain.use(tokens, adds);
          ASSERT_EQ(store.stored_bytes(), plain.prefixes().size() * entry_bytes);
        }
      }
      std::set<fs::path> expected;
      for (const auto& [prefix, used] : plain.prefixes()) {
        expected.insert(file_of(prefix, static_cast<int>(prefix.size()) / page_tokens - 1));
      }
      ASSERT_EQ(files(), expected);
    }
  }
}

TEST_F(StoredPrefixes, AreTheOwnersAloneWhateverTheUmask) {
  for (const mode_t mask : {0, 0277}) {
    fs::remove_all(root.parent_path());
    const mode_t before = umask(mask);
    keep(counting(0, 9));
    umask(before);
    const fs::path file = file_of(counting(0, 9), 0);
    EXPECT_EQ(fs::status(file).permissions(), fs::perms{0600});
    for (const fs::path& made : {file.parent_path(), root, root.parent_path()}) {
      EXPECT_EQ(fs::status(made).permissions(), fs::perms{0700}) << made;
    }
  }
}

TEST_F(StoredPrefixes, LeaveAllElseInTheFolderAlone) {
  const fs::path own = root / store::folder_name(model);
  const std::string name = store::file_name({model, {}, {5, 6}});
  const std::set strangers{folder.write(root / "notes.page", "x"), folder.write(root / name, "x"),
                           folder.write(root / "pages-1" / name, "x"), folder.write(own / (name + ".bak"), "x"),
                           folder.write(own / "notes.partial-1", "x")};
  const fs::path linked = folder.write(fs::path("elsewhere") / name, "x");
  fs::create_directory_symlink(linked.parent_path(), root / store::folder_name(other_model));
  fs::permissions(root, fs::perms{0755});
  fs::permissions(own, fs::perms{0755});

  keep(pages_from(0, 2));
  open(0);
  EXPECT_EQ(files(), strangers);
  EXPECT_TRUE(fs::exists(linked));
  EXPECT_EQ(fs::status(root).permissions(), fs::perms{0755});
  EXPECT_EQ(fs::status(own).permissions(), fs::perms{0700});
}

TEST_F(StoredPrefixes, RefuseAFileALinkOrAnotherUsersFolder) {
  fs::create_directories(root);
  fs::create_directory_symlink(folder.path(), root / store::folder_name(model));
  EXPECT_THAT(testing::error_message([&] { open(); }), HasSubstr("is not a folder"));
  root = folder.write("file", "");
  EXPECT_THAT(testing::error_message([&] { open(); }), HasSubstr("is not a folder"));
  // Only root can give a folder away, and for anyone else / is another's.
  root = chown(folder.path().c_str(), geteuid() + 1, -1) == 0 ? folder.path() : "/";
  EXPECT_THAT(testing::error_message([&] { open(); }), HasSubstr("belongs to another user"));
}

TEST_F(StoredPrefixes, TemporaryFileIsRemovedOnceItsWriterHasGone) {
  const fs::path temporary = folder.write(file_of(counting(0, 9), 0).string() + ".partial-1", "half a page");
  {
    const File held(temporary);
    ASSERT_EQ(flock(held.descriptor(), LOCK_EX), 0);
    EXPECT_EQ(open().stored_bytes(), 0);
    EXPECT_TRUE(fs::exists(temporary));
  }
  open();
  EXPECT_FALSE(fs::exists(temporary));
}

TEST_F(StoredPrefixes, WriteThatFailsMidwayLeavesNoFileAndOneNote) {
  keep(pages_from(0, 2));
  ::testing::internal::CaptureStderr();
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{store::block_bytes, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  keep(pages_from(0, 9));
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  const std::string notes = ::testing::internal::GetCapturedStderr();

  EXPECT_THAT(notes, HasSubstr("cannot write"));
  EXPECT_EQ(std::ranges::count(notes, '\n'), 1);
  EXPECT_EQ(files().size(), 2);
  EXPECT_EQ(after_restart(pages_from(0, 9)), 2 * page_tokens);
}

TEST_F(StoredPrefixes, ReadOnlyFolderStillServesWhatItHas) {
  // Permissions do not bind root.
  const uid_t user = geteuid();
  if (user == 0 && (chown(folder.path().c_str(), 65534, -1) != 0 || seteuid(65534) != 0)) {
    GTEST_SKIP() << "root cannot become another user here";
  }
  keep(pages_from(0, 2));
  fs::permissions(root / store::folder_name(model), fs::perms{0500});
  keep(pages_from(0, 5));
  EXPECT_EQ(after_restart(pages_from(0, 5)), 2 * page_tokens);
  fs::permissions(root / store::folder_name(model), fs::perms{0700});
  ASSERT_EQ(seteuid(user), 0);
}

TEST_F(StoredPrefixes, FolderDeletedWhileInUseIsMadeAgain) {
  keep(pages_from(0, 3));
  {
    PrefixStore store = open();
    fs::remove_all(root);
    EXPECT_EQ(restored(store, pages_from(0, 3)), 0);
    save(store, pages_from(0, 3));
  }
  EXPECT_EQ(after_restart(pages_from(0, 3)), 3 * page_tokens);
}

TEST_F(StoredPrefixes, TwoStoresOnOneFolderGiveRightPagesAndKeepTheLimit) {
  {
    std::array<PrefixStore, 2> stores{open(12), open(12)};
    std::mt19937 random(3);
    int hits = 0;
    for (int request = 0; request < 100; ++request) {
      const Tokens tokens = random_sequence(random);
      hits += restored(stores[request % 2], tokens);
      save(stores[request % 2], tokens);
    }
    EXPECT_GT(hits, 0);
  }
  EXPECT_LE(files().size(), 12);
}

// Spelt out here from the documentation, not by the code under test: what one release wrote, the next must open.
TEST_F(StoredPrefixes, FormatVersionOneIsWrittenAndRead) {
  const Tokens tokens{7, 258};
  const std::string name =
      "pages-00000000000000010000000000000002/00000000000000000000000000000000-01ea18364097ca393bef6bd7ccdd48a6.page";
  const std::string digits =
      "534c554943454b56"
      "01000000"
      "02000000"
      "142f21542c6ea1d8cf5c5ac518931c15"
      "01000000000000000200000000000000"
      "00000000000000000000000000000000"
      "39ca97403618ea01a648ddccd76bef3b"
      "8813000000000000"
      "0700000002010000";
  std::string bytes(3 * 4096UL, '\0');
  for (size_t i = 0; i < digits.size() / 2; ++i) {
    bytes[i] = static_cast<char>(std::stoi(digits.substr(2 * i, 2), nullptr, 16));
  }
  bytes.replace(4096, page_bytes, page_bytes, 'p');

  open().save({}, tokens, [](std::span<std::byte> out) { std::ranges::fill(out, std::byte{'p'}); });
  EXPECT_TRUE(read_whole_file(root / name, mib) == bytes);

  fs::remove_all(root);
  folder.write(root / name, bytes);
  PrefixStore store = open();
  const std::optional<StoredPage> page = store.find({}, tokens);
  ASSERT_TRUE(page);
  EXPECT_TRUE(store.load(*page, [](std::span<const std::byte> read) { EXPECT_EQ(read.back(), std::byte{'p'}); }));
}

}  // namespace
}  // namespace sluice
