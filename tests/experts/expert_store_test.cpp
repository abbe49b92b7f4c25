#include "experts/expert_store.h"

#include <cerrno>
#include <cstring>
#include <numeric>
#include <set>

#include <gmock/gmock.h>

#include "experts/replayed_cache.h"
#include "experts/scripted_reader.h"
#include "format/assemble.h"
#include "support/error_message.h"
#include "support/temporary_folder.h"

namespace sluice {
namespace {

using ::testing::ElementsAre;
using testing::error_message;
using ::testing::HasSubstr;
using testing::ScriptedReader;

constexpr int layers = 4;
constexpr int layer_experts = 16;

// Stacked experts of two sizes, at odd offsets, in a file that ends with the last of them.
class ExpertStoreTest : public ::testing::Test {
 protected:
  ExpertStoreTest() { make(8, layer_experts); }

  void make(int rows, int experts) {
    store.reset();
    catalogue.assign(layers, std::vector<StoredExpert>(experts));
    uint64_t offset = 1234;
    for (int layer = 0; layer < layers; ++layer) {
      for (int part = 0; part < 3; ++part) {
        for (StoredExpert& expert : catalogue[layer]) {
          expert[part] = {{part == 2 && layer % 2 == 1 ? TensorType::f32 : TensorType::f16, rows, 600}, 0, offset};
          offset += expert[part].shape.bytes();
        }
      }
    }
    fill(offset);
  }

  // Layer 0 is FP8. Layer 1 is NVFP4 with gate and up interleaved. Layer 2 is transposed, with the two side by side.
  // Layer 3 has no gate, and a plain up.
  void make_packed(int rows, int experts) {
    store.reset();
    catalogue.assign(layers, std::vector<StoredExpert>(experts));
    constexpr int columns = 1280;
    const auto share = [](const Packing& packing) { return std::make_shared<const Packing>(packing); };
    const auto fp8 = share({{Grid{Cell::e4m3, 1, 1, columns, 1}, Grid{Cell::bf16, 128, 128, columns / 64, 2}}});
    uint64_t offset = 1234;
    const auto next = [&](TensorType type, const std::shared_ptr<const Packing>& packing) {
      StoredMatrix matrix{{type, rows, columns}, 0, offset + 300'001, packing, {{{0, offset + 5}, {0, offset}}}};
      const Tile both{0, rows + 1, 0, columns};
      offset = matrix.offset + (packing ? packing->range_of(0, both).end + 2 * rows : matrix.shape.bytes());
      return matrix;
    };
    const auto pair = [&](TensorType type, Packing packing, int second_row) {
      StoredExpert expert{next(type, share(packing)), {}, next(TensorType::fp8, fp8)};
      expert[1] = expert[0];
      packing.first_row = second_row;
      expert[1].packing = share(packing);
      return expert;
    };
    const std::array nvfp4{Grid{Cell::e2m1_pair, 1, 2, columns / 2, 1}, Grid{Cell::e4m3, 1, 16, columns / 16, 1},
                           Grid{Cell::f32, 2 * rows, columns, 4, 4}};
    const Grid transposed{Cell::bf16, 1, 1, 2, 4 * static_cast<uint64_t>(rows)};
    for (int index = 0; index < experts; ++index) {
      catalogue[0][index] = {next(TensorType::fp8, fp8), next(TensorType::fp8, fp8), next(TensorType::fp8, fp8)};
      catalogue[1][index] = pair(TensorType::nvfp4, {.grids = nvfp4, .row_stride = 2}, 1);
      catalogue[2][index] = pair(TensorType::bf16, {.grids = {transposed}, .is_transposed = true}, rows);
      catalogue[3][index] = {StoredMatrix{}, next(TensorType::f16, nullptr), next(TensorType::fp8, fp8)};
    }
    fill(offset);
  }

  void fill(uint64_t bytes) {
    contents.resize(bytes);
    for (size_t i = 0; i + 8 <= contents.size(); i += 8) {
      const uint64_t word = i * 0x9E3779B97F4A7C15;
      std::memcpy(&contents[i], &word, 8);
    }
    auto reader = std::make_unique<ScriptedReader>(contents, 1);
    disk = reader.get();
    open(std::move(reader));
  }

  void open(std::unique_ptr<Reader> reader, std::span<std::byte> memory = {}) {
    store = std::make_unique<ExpertStore>(catalogue, std::vector<std::filesystem::path>{"model.gguf"},
                                          std::move(reader), memory);
    if (memory.empty()) {
      cache_share(1);
    }
  }

  void cache_share(double share) {
    const CacheBounds bounds = ExpertSlots::bounds(catalogue);
    store->resize(bounds.least_bytes + static_cast<uint64_t>(share * (bounds.most_bytes - bounds.least_bytes)));
  }

  bool holds(const std::byte* memory, const StoredMatrix& stored) const {
    if (!stored.packing) {
      return std::memcmp(memory, contents.data() + stored.offset, stored.shape.bytes()) == 0;
    }
    const Tile whole{0, stored.shape.rows, 0, stored.shape.columns};
    TileSources sources{};
    for (int role = 0; role < Packing::roles; ++role) {
      sources[role] = contents.data() + start_of(stored, role).offset + stored.packing->range_of(role, whole).begin;
    }
    const auto rows = std::make_unique_for_overwrite<std::byte[]>(stored.shape.bytes());
    assemble(*stored.packing, stored.shape, whole, sources, rows.get());
    return std::memcmp(memory, rows.get(), stored.shape.bytes()) == 0;
  }

  // Plays the back end, and checks all that an ExpertFeed promises.
  void consume(ExpertLeases& leases, int layer, const std::vector<int32_t>& routed) {
    std::multiset<int> started;
    std::multiset<int> finished;
    for (ExpertArrivals arrivals; leases.next(arrivals);) {
      for (const int index : arrivals.gate_up) {
        started.insert(index);
        EXPECT_TRUE(holds(leases.table()[index].gate, catalogue[layer][index][0]));
        EXPECT_TRUE(holds(leases.table()[index].up, catalogue[layer][index][1]));
      }
      for (const int index : arrivals.down) {
        finished.insert(index);
        EXPECT_TRUE(started.contains(index));
        EXPECT_TRUE(holds(leases.table()[index].gate, catalogue[layer][index][0]));
        EXPECT_TRUE(holds(leases.table()[index].down, catalogue[layer][index][2]));
      }
    }
    const std::set<int> distinct(routed.begin(), routed.end());
    EXPECT_TRUE(std::ranges::equal(started, distinct) && std::ranges::equal(finished, distinct));
  }

  ExpertCounts use(int layer, const std::vector<int32_t>& routed) {
    const ExpertCounts before = store->counts();
    ExpertLeases leases = store->acquire(layer, routed);
    consume(leases, layer, routed);
    return store->counts() - before;
  }

  std::vector<int32_t> every_expert() const {
    std::vector<int32_t> all(catalogue[0].size());
    std::iota(all.begin(), all.end(), 0);
    return all;
  }

  // Random routing, guesses and cache sizes. Returns how many layers failed.
  int churn(unsigned seed, int steps) {
    std::mt19937 random(seed);
    const auto some = [&] {
      std::vector<int32_t> experts(1 + random() % 12);
      std::ranges::generate(experts, [&] { return static_cast<int32_t>(random() % catalogue[0].size()); });
      return experts;
    };
    int failures = 0;
    for (int step = 0; step < steps; ++step) {
      if (random() % 4 == 0) {
        cache_share(static_cast<double>(random() % 5) / 6);
      }
      if (random() % 4 == 0) {
        store->warm();
      }
      store->begin_step(random() % 2 == 0 ? 1 : 100);
      for (int layer = 0; layer < layers; ++layer) {
        const std::vector<int32_t> routed = some();
        ExpertLeases leases = store->acquire(layer, routed);
        store->prefetch((layer + 1) % layers, some());
        failures += error_message([&] { consume(leases, layer, routed); }) != "(no error)" ? 1 : 0;
      }
    }
    return failures;
  }

  // In layer 0, the later an expert the more it was used. The other layers' never were.
  void resume_habits() {
    std::vector<float> habits(layers * catalogue[0].size());
    for (size_t index = 0; index < catalogue[0].size(); ++index) {
      habits[index] = static_cast<float>(index + 1) / 100;
    }
    store->resume(habits);
  }

  ExpertCatalogue catalogue;
  std::vector<std::byte> contents;
  ScriptedReader* disk = nullptr;
  std::unique_ptr<ExpertStore> store;
};

TEST_F(ExpertStoreTest, LeasedExpertIsNeverEvicted) {
  cache_share(0);
  use(0, {0, 1, 2, 3});
  // These four fill their arena, and are colder than the twelve that want their slots.
  std::vector<int32_t> routed = every_expert();
  for (int32_t index = 4; index < layer_experts; ++index) {
    routed.insert(routed.end(), 5, index);
  }
  const ExpertCounts counts = use(0, routed);
  EXPECT_EQ(counts.hits, 4);
  EXPECT_EQ(counts.reads, 12);
}

TEST_F(ExpertStoreTest, EveryExpertArrivesWholeWhateverTheOrderOfReads) { EXPECT_EQ(churn(1, 300), 0); }

TEST_F(ExpertStoreTest, LargeExpertsArriveWholeInSeveralPieces) {
  make(1000, 6);
  EXPECT_EQ(churn(2, 12), 0);
}

TEST_F(ExpertStoreTest, PackedExpertsAreAssembledFromBandsThatArriveInAnyOrder) {
  make_packed(900, 5);
  EXPECT_EQ(churn(7, 4), 0);
}

TEST_F(ExpertStoreTest, PackedExpertsOutliveFailedReads) {
  make_packed(9, 8);
  disk->set_script([](const Read&, int64_t count, std::mt19937& random) { return random() % 60 == 0 ? -EIO : count; });
  EXPECT_GT(churn(8, 40), 0);
  disk->set_script({});
  EXPECT_EQ(churn(9, 10), 0);
}

TEST_F(ExpertStoreTest, GateAndUpThatShareTheirLinesAreReadOnce) {
  make_packed(900, 1);
  for (const int layer : {1, 2}) {
    EXPECT_LT(use(layer, {0}).disk_bytes, bytes_of(catalogue[layer][0]) * 1.05);
  }
}

TEST_F(ExpertStoreTest, PackedExpertsLandInsideTheMemoryThatIsGiven) {
  make_packed(900, 5);
  const uint64_t bytes = ExpertSlots::bounds(catalogue).least_bytes;
  const Pages pages(bytes + 32 * mib);
  open(std::make_unique<ScriptedReader>(contents, 2), {pages.data(), bytes});
  for (int layer = 0; layer < layers; ++layer) {
    use(layer, every_expert());
  }
  store.reset();
  const Pages zeros(32 * mib);
  EXPECT_EQ(std::memcmp(pages.data() + bytes, zeros.data(), 32 * mib), 0);
}

TEST_F(ExpertStoreTest, PrefillReadsEachExpertOnceInFileOrder) {
  cache_share(0);
  store->begin_step(512);
  std::vector<int32_t> routed = every_expert();
  std::ranges::reverse(routed);
  EXPECT_EQ(use(0, routed).reads, layer_experts);
  const std::vector<uint64_t> offsets = disk->offsets();
  ASSERT_EQ(offsets.size(), 3 * layer_experts);
  for (size_t i = 3; i < offsets.size(); ++i) {
    EXPECT_GT(offsets[i], offsets[i - 3]);
  }
}

TEST_F(ExpertStoreTest, PresentExpertsAreHandedOverWhileOthersLoad) {
  use(0, {7});
  disk->hold(true);
  ExpertLeases leases = store->acquire(0, std::vector{3, 7});
  ExpertArrivals arrivals;
  ASSERT_TRUE(leases.next(arrivals));
  EXPECT_THAT(std::vector(arrivals.down.begin(), arrivals.down.end()), ElementsAre(7));
  disk->hold(false);
}

TEST_F(ExpertStoreTest, GuessWaitsUntilTheDiskIsIdle) {
  make(1000, 6);
  disk->hold(true);
  ExpertLeases leases = store->acquire(0, std::vector{1});
  store->prefetch(1, std::vector{2});
  EXPECT_EQ(store->counts().reads, 1);
  disk->hold(false);
  consume(leases, 0, {1});
  EXPECT_EQ(store->counts().reads, 2);
}

TEST_F(ExpertStoreTest, RightGuessIsReadOnceAndWrongGuessCountsAsWaste) {
  store->prefetch(1, std::vector{2, 9});
  const ExpertCounts counts = use(1, {2});
  EXPECT_EQ(counts.reads, 0);
  EXPECT_EQ(counts.misses, 1);
  EXPECT_GE(counts.wasted_bytes, bytes_of(catalogue[1][9]));
  EXPECT_LE(counts.wasted_bytes, room_for(catalogue[1][9]));
}

TEST_F(ExpertStoreTest, ShrinkingKeepsTheHottestExperts) {
  use(0, every_expert());
  use(0, {12, 13, 14, 15});
  cache_share(0);
  EXPECT_EQ(use(0, {12, 13, 14, 15}).hits, 4);
}

TEST_F(ExpertStoreTest, ResizeThatTakesNoUsedSlotDoesNotWaitForTheDisk) {
  disk->hold(true);
  store->prefetch(1, std::vector{2});
  cache_share(0.5);
  disk->hold(false);
  EXPECT_EQ(use(1, {2}).reads, 0);
}

TEST_F(ExpertStoreTest, ExpertIsPresentOnlyOnceItIsWhole) {
  disk->hold(true);
  ExpertLeases leases = store->acquire(1, std::vector{3});
  EXPECT_EQ(std::ranges::count(store->tiers(), Tier::ram), 0);
  disk->hold(false);
  consume(leases, 1, {3});
  EXPECT_EQ(std::ranges::count(store->tiers(), Tier::ram), 1);
  EXPECT_EQ(store->tiers()[layer_experts + 3], Tier::ram);
  EXPECT_EQ(store->resident_bytes(), room_for(catalogue[1][3]));
}

// The even layers share an arena. With one expert for each and no guesses, nothing depends on timing.
TEST_F(ExpertStoreTest, ReplayMissesExactlyWhatTheStoreMisses) {
  for (const int slots : {4, 11, 25}) {
    make(8, layer_experts);
    cache_share((slots - 3.9) / (2 * layer_experts - 4));
    EvictionPolicy policy(std::vector(layers, layer_experts));
    ReplayedCache replayed(std::vector<ReplayedLayer>(layers, {layer_experts, 1}), slots, policy);
    std::mt19937 random(slots);
    for (int token = 0; token < 200; ++token) {
      store->begin_step(1);
      policy.begin_step(1);
      for (const int layer : {0, 2}) {
        const auto index = static_cast<int>(std::min(random() % layer_experts, random() % layer_experts));
        policy.record(layer * layer_experts + index);
        ASSERT_EQ(use(layer, {index}).misses, replayed.serve(layer, std::vector{layer * layer_experts + index}))
            << slots << " slots, token " << token;
      }
    }
  }
}

TEST_F(ExpertStoreTest, PrefillDoesNotFlushWhatDecodeNeeds) {
  cache_share(0.25);
  for (int token = 0; token < 40; ++token) {
    store->begin_step(1);
    use(0, {5, 6});
  }
  store->begin_step(2000);
  use(0, every_expert());
  use(2, every_expert());
  store->begin_step(1);
  EXPECT_EQ(use(0, {5, 6}).hits, 2);
}

TEST_F(ExpertStoreTest, ShortAndInterruptedReadsAreRetried) {
  disk->set_script([](const Read&, int64_t count, std::mt19937& random) -> int64_t {
    const std::array<int64_t, 5> results{-EINTR, -EAGAIN, static_cast<int64_t>(1 + random() % count), count, count};
    return results[random() % results.size()];
  });
  EXPECT_EQ(churn(3, 100), 0);
}

TEST_F(ExpertStoreTest, FailedReadNamesTheFileAndLeavesNoHalfExpert) {
  disk->set_script([&](const Read& read, int64_t count, std::mt19937&) {
    return read.offset >= catalogue[0][0][2].offset ? -EIO : count;
  });
  EXPECT_THAT(error_message([&] { use(0, {4}); }), HasSubstr("model.gguf: Input/output error"));
  disk->set_script({});
  EXPECT_EQ(use(0, {4}).misses, 1);
}

TEST_F(ExpertStoreTest, StoreOutlivesFailuresAtAnyMoment) {
  disk->set_script([](const Read&, int64_t count, std::mt19937& random) { return random() % 25 == 0 ? -EIO : count; });
  EXPECT_GT(churn(4, 300), 0);
  disk->set_script({});
  cache_share(0.5);
  EXPECT_EQ(churn(5, 30), 0);
}

TEST_F(ExpertStoreTest, EveryReaderGivesTheSameExpertsAndNoticesTruncation) {
  const testing::TemporaryFolder folder;
  for (const std::string_view kind : {"best", "uring", "threads"}) {
    SCOPED_TRACE(kind);
    const auto path = folder.write("model.gguf", {reinterpret_cast<const char*>(contents.data()), contents.size()});
    std::vector<File> files;
    files.emplace_back(path);
    std::unique_ptr<Reader> reader = kind == "best" ? open_reader(files, false) : nullptr;
    reader = kind == "uring" ? open_uring_reader(files) : std::move(reader);
    open(reader ? std::move(reader) : open_thread_reader(std::move(files), true));
    use(layers - 1, {layer_experts - 1});
    EXPECT_EQ(churn(6, 20), 0);
    cache_share(0);
    std::filesystem::resize_file(path, catalogue[layers - 1][8][2].offset + 100);
    EXPECT_THAT(error_message([&] { use(layers - 1, every_expert()); }), HasSubstr("cut short while in use"));
    use(0, every_expert());
  }
}

TEST_F(ExpertStoreTest, AnExpertOnTheGpuIsNeitherReadNorGuessed) {
  store->set_on_gpu(3, true);
  store->set_on_gpu(layer_experts, true);
  {
    const std::vector<int32_t> routed{3, 4};
    ExpertLeases leases = store->acquire(0, routed);
    store->prefetch(1, std::vector<int32_t>{0});
    consume(leases, 0, {4});
  }
  EXPECT_EQ(store->counts().reads, 1);
  EXPECT_GT(store->policy().heat(3), 0);
  EXPECT_EQ(store->tiers()[3], Tier::gpu);
}

TEST_F(ExpertStoreTest, ACopyOfWhatTheGpuHoldsMakesWayFirst) {
  cache_share(0);
  use(0, {0, 0, 0, 1, 2, 3});
  store->set_on_gpu(0, true);
  use(0, {4});
  EXPECT_FALSE(store->has(0));
  EXPECT_EQ(use(0, {1, 2, 3}).misses, 0);
}

TEST_F(ExpertStoreTest, HeldExpertIsNeverEvicted) {
  cache_share(0);
  EXPECT_FALSE(store->hold(0));
  use(0, {0});
  const ExpertWeights held = store->hold(0).value();
  use(2, every_expert());
  EXPECT_TRUE(holds(held.down, catalogue[0][0][2]));
  store->release(0);
  use(2, every_expert());
  EXPECT_FALSE(store->has(0));
}

TEST_F(ExpertStoreTest, RestoresOneExpertAtATimeBehindTheOthers) {
  store->set_on_gpu(5, true);
  store->set_on_gpu(6, true);
  disk->hold(true);
  store->restore(5);
  store->restore(6);
  disk->hold(false);
  use(1, every_expert());
  while (!store->has(5)) {
    std::this_thread::yield();
  }
  EXPECT_TRUE(holds(store->hold(5)->up, catalogue[0][5][1]));
  EXPECT_FALSE(store->has(6));
  EXPECT_EQ(store->counts().reads, layer_experts + 1);
}

TEST_F(ExpertStoreTest, WarmingFillsFreeSlotsWithTheMostUsedAndIsNotCounted) {
  cache_share(0);
  use(2, {0});
  resume_habits();
  const ExpertCounts before = store->counts();
  store->warm();
  while (std::ranges::count(store->tiers(), Tier::ram) < 4) {
    std::this_thread::yield();
  }
  store->begin_step(1);
  const ExpertCounts warming = store->counts() - before;
  EXPECT_EQ(warming.reads + warming.disk_bytes, 0);
  EXPECT_NEAR(warming.disk_s, 0, 1e-9);
  EXPECT_EQ(use(0, {13, 14, 15}).hits + use(2, {0}).hits, 4);
  EXPECT_EQ(disk->offsets().size(), 3 * 4);
}

TEST_F(ExpertStoreTest, WarmingGivesWayToAStepAtOnce) {
  make(1000, 6);
  resume_habits();
  disk->hold(true);
  store->warm();
  const size_t ahead = disk->offsets().size();
  EXPECT_TRUE(ahead > 0 && ahead <= 7) << ahead;
  store->begin_step(1);
  disk->hold(false);
  const ExpertCounts counts = use(1, {0});
  EXPECT_LE(counts.disk_bytes, room_for(catalogue[1][0]));
  const std::vector<uint64_t> offsets = disk->offsets();
  EXPECT_GT(*std::min_element(offsets.begin() + ahead, offsets.end()) + read_alignment, catalogue[1][0][0].offset);
  use(0, every_expert());
}

}  // namespace
}  // namespace sluice
