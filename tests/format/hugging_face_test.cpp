// Hugging Face folders: damaged safetensors, the choice of files, and the forms of config.json.
#include <sys/stat.h>

#include <limits>
#include <numeric>
#include <random>
#include <string>

#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "format/checkpoint.h"
#include "format/soundness.h"
#include "support/error_message.h"
#include "support/temporary_folder.h"

namespace sluice::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string entry(std::string_view name, std::string_view shape = "2,2", std::string_view offsets = "0,16",
                  std::string_view dtype = "F32") {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, dtype, shape, offsets);
}

std::string length_field(uint64_t bytes) { return {reinterpret_cast<const char*>(&bytes), sizeof bytes}; }

std::string safetensors(const std::string& entries, size_t data_bytes = 64) {
  return length_field(entries.size() + 2) + '{' + entries + '}' + std::string(data_bytes, '\0');
}

class Folder : public ::testing::Test {
 protected:
  Folder() { folder.write("config.json", R"({"model_type": "llama"})"); }

  Checkpoint open(const std::string& entries) const {
    folder.write("model.safetensors", safetensors(entries));
    return Checkpoint(folder.path());
  }
  std::string refusal(const fs::path& name = "") const {
    return error_message([&] { Checkpoint{folder.path() / name}; });
  }
  std::string refusal_of_bytes(const std::string& bytes) const {
    replace_file(folder, "model.safetensors", bytes);
    return refusal();
  }
  std::string refusal_of(const std::string& entries) const { return refusal_of_bytes(safetensors(entries)); }
  void write_index(const std::string& second_shard) const {
    folder.write("first.safetensors", safetensors(entry("model.embed_tokens.weight")));
    folder.write(
        "model.safetensors.index.json",
        R"({"metadata": {"total_size": 32}, "weight_map": {"a": "first.safetensors", "b": ")" + second_shard + "\"}}");
  }
  Metadata config(const std::string& text) const { return Checkpoint(folder.write("config.json", text)).config(); }

  TemporaryFolder folder;
};

TEST_F(Folder, EveryTruncationIsCalledIncomplete) {
  const std::string whole = safetensors(entry("t"), 16);
  for (size_t size = 0; size < whole.size(); ++size) {
    ASSERT_THAT(refusal_of_bytes(whole.substr(0, size)), HasSubstr("The download is incomplete")) << size;
  }
}

TEST_F(Folder, LfsPointersInAClonedRepositoryAreNamed) {
  write_index("second.safetensors");
  folder.write("second.safetensors", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(refusal(), HasSubstr("second.safetensors is a Git LFS pointer"));
}

TEST_F(Folder, SizesAndOffsetsThatOverflowAreRefused) {
  EXPECT_THAT(refusal_of_bytes(length_field(~uint64_t{0}) + "{}"), HasSubstr("the limit is 100000000"));
  EXPECT_THAT(refusal_of(entry("t", "4294967296,4294967296", "0,0")), HasSubstr("size of tensor t overflows"));
  EXPECT_THAT(refusal_of(entry("t", "2", "18446744073709551600,18446744073709551608")), HasSubstr("overflows"));
  EXPECT_THAT(refusal_of(entry("t", "2", "0,18446744073709551615", "F4")), HasSubstr("overflows"));
}

TEST_F(Folder, ExtentsThatOverlapOrDisagreeAreRefused) {
  EXPECT_THAT(refusal_of(entry("a") + ',' + entry("b", "2", "12,20")), HasSubstr("tensors a and b overlap"));
  EXPECT_THAT(refusal_of(entry("t", "3,2")), HasSubstr("has 16 bytes, but its shape and type need 24"));
}

TEST_F(Folder, DuplicateNamesAreRefused) {
  EXPECT_THAT(refusal_of(entry("t") + ',' + entry("t", "2,2", "16,32")), HasSubstr("two tensors named t"));
}

TEST_F(Folder, MalformedEntriesAreRefused) {
  for (const std::string& bad : {entry("t", "-2,-2"), entry("t", "2.5"), entry("t", "\"4\""), entry("t", "4", "16,0"),
                                 entry("t", "4", "0"), entry("t", "4", "0,16,32"), entry("t", "1,1,1,1,1,1,1,1,4"),
                                 std::string(R"("t":7)"), std::string(R"("t":{"shape":[4],"data_offsets":[0,16]})")}) {
    EXPECT_THAT(refusal_of(bad), HasSubstr("tensor t needs a dtype")) << bad;
  }
  EXPECT_THAT(refusal_of(entry("t") + ','), HasSubstr("JSON is not valid"));
  EXPECT_THAT(refusal_of("\"t\":" + std::string(100'000, '[')), HasSubstr("nests deeper"));
  EXPECT_THAT(refusal_of_bytes("something else altogether"), HasSubstr("is not a safetensors file"));
}

TEST_F(Folder, RandomDamageIsRefusedOrHarmless) {
  std::mt19937 random(1);
  const std::string entries =
      entry("lm_head.weight") + ',' + entry("model.layers.0.mlp.experts.gate_up_proj", "2,2,3", "16,64");
  for (int round = 0; round < 2000; ++round) {
    std::string bytes = safetensors(entries);
    bytes[random() % (entries.size() + 10)] = "0123456789,-[]{}\"e"[random() % 18];
    ASSERT_TRUE(is_refused_or_sound(replace_file(folder, "model.safetensors", bytes))) << round;
  }
}

TEST_F(Folder, RandomDamageToPackedTensorsIsRefusedOrHarmless) {
  std::mt19937 random(2);
  const std::string stack = "model.layers.0.mlp.experts.gate_up_proj";
  const std::string query = "model.layers.0.self_attn.q_proj.weight";
  int located = 0;
  ::testing::internal::CaptureStderr();  // many are widened, with a note
  for (int round = 0; round < 600; ++round) {
    std::string entries;
    uint64_t end = 0;
    const auto add = [&](const std::string& name, std::string_view dtype, int bytes, std::vector<int> shape) {
      if (random() % 3 == 0) {
        shape.insert(shape.begin() + random() % shape.size(), random() % 3);
        shape.erase(shape.begin() + random() % shape.size());
        shape.resize(random() % 4 == 0 ? random() % 5 : shape.size(), 1);
      }
      const uint64_t begin = end;
      end += std::accumulate(shape.begin(), shape.end(), bytes, std::multiplies());
      entries += entry(name, fmt::format("{}", fmt::join(shape, ",")), fmt::format("{},{}", begin, end), dtype) + ',';
    };
    const bool is_transposed = round % 3 != 0;
    add(query + "_packed", "I32", 4, {9, 8});
    add(query + "_scale", "BF16", 2, {9, 2});
    add(query + "_zero_point", "I32", 4, {2, 2});
    add(stack, "U8", 1, is_transposed ? std::vector{3, 32, 6} : std::vector{3, 6, 32});
    add(stack + "_weight_scale", "F8_E4M3", 1, is_transposed ? std::vector{3, 4, 6} : std::vector{3, 6, 4});
    add(stack + "_weight_scale_2", "F32", 4, {3});
    entries.pop_back();
    replace_file(folder, "config.json",
                 fmt::format(R"({{"model_type": "{}"}})", std::array{"llama", "llama4", "gpt_oss"}[round % 3]));
    const fs::path path = replace_file(folder, "model.safetensors", safetensors(entries, end));
    EXPECT_TRUE(is_refused_or_sound(path)) << entries;
    located += error_message([&] { Checkpoint(path).expert(0, 2, ExpertPart::up); }) == "(no error)" ? 1 : 0;
  }
  ::testing::internal::GetCapturedStderr();
  EXPECT_GT(located, 120);
}

TEST_F(Folder, TypeThatWeLackIsNamedWithWhatIsSupported) {
  for (const std::string dtype : {"F8_E4M3", "Q8_0"}) {
    const Checkpoint checkpoint = open(entry("lm_head.weight", "1,32", "0,32", dtype));
    EXPECT_THAT(error_message([&] { checkpoint.matrix("output.weight"); }),
                AllOf(HasSubstr("lm_head.weight as " + dtype), HasSubstr("F32, F16, BF16")));
  }
}

TEST_F(Folder, VisionTowerIsSkippedWhateverItsTypes) {
  folder.write("config.json", R"({"text_config": {"model_type": "llama"}, "quantization_config": {"bits": 4}})");
  const std::string tower = entry("model.vision_tower.layers.0.self_attn.q_proj.weight", "1,1,2,2,4", "0,8", "F4");
  for (const std::string prefix : {"model.language_model.", "language_model.model.", "language_model."}) {
    const Checkpoint checkpoint =
        open(tower + ',' + entry(prefix + "layers.0.self_attn.q_proj.weight", "1,4", "16,32") + ',' +
             entry("language_model.lm_head.weight", "4,1", "32,48"));
    EXPECT_EQ(checkpoint.matrix("blk.0.attn_q.weight")->shape, (MatrixShape{TensorType::f32, 1, 4}));
    EXPECT_EQ(checkpoint.matrix("output.weight")->shape.rows, 4);
  }
}

TEST_F(Folder, QuantisationMethodIsNamedWhenWeightsAreAskedFor) {
  folder.write("config.json", R"({"model_type": "llama", "quantization_config": {"quant_method": "awq"}})");
  const Checkpoint checkpoint = open(entry("model.layers.0.self_attn.q_proj.qweight", "2,2", "0,16", "I32"));
  EXPECT_EQ(checkpoint.config().text("model_type"), "llama");
  EXPECT_THAT(error_message([&] { checkpoint.matrix("blk.0.attn_q.weight"); }), HasSubstr("is quantised with awq"));
}

TEST_F(Folder, TiedEmbeddingMayBeSavedAsTheHeadAlone) {
  EXPECT_FALSE(open(entry("lm_head.weight")).matrix("token_embd.weight"));
  folder.write("config.json", R"({"tie_word_embeddings": true})");
  EXPECT_TRUE(open(entry("lm_head.weight")).matrix("token_embd.weight"));
}

TEST_F(Folder, MissingShardIsNamed) {
  write_index("second.safetensors");
  EXPECT_THAT(refusal(), HasSubstr("the shard second.safetensors, which is missing"));
}

TEST_F(Folder, ShardOutsideTheFolderIsRefused) {
  const std::string absolute = folder.path() / "first.safetensors";
  const std::string out_and_back = ".." / folder.path().filename() / "first.safetensors";
  for (const std::string& name : {absolute, out_and_back, "a/../" + out_and_back}) {
    write_index(name);
    EXPECT_THAT(refusal(), HasSubstr("outside its folder")) << name;
  }
}

TEST_F(Folder, AnyOfItsWeightFilesNamesTheWholeModelAndConsolidatedIsIgnored) {
  write_index("second.safetensors");
  folder.write("second.safetensors", safetensors(entry("lm_head.weight")));
  folder.write("consolidated.safetensors", safetensors(entry("lm_head.weight")));
  for (const char* name : {"", "second.safetensors", "model.safetensors.index.json", "consolidated.safetensors"}) {
    const Checkpoint checkpoint(folder.path() / name);
    EXPECT_EQ(checkpoint.files().size(), 2U);
    EXPECT_EQ(checkpoint.matrix("output.weight")->file, 1);
    EXPECT_TRUE(fs::equivalent(checkpoint.path(), folder.path()));
  }
}

TEST_F(Folder, ShardsWithNoIndexAreFoundByName) {
  folder.write("model-00002-of-00002.safetensors", safetensors(entry("lm_head.weight")));
  EXPECT_THAT(refusal(), HasSubstr("model-00001-of-00002.safetensors is missing"));
  folder.write("model-00001-of-00002.safetensors", safetensors(entry("model.norm.weight")));
  EXPECT_EQ(Checkpoint(folder.path()).files().size(), 2U);
}

TEST_F(Folder, WeightsThatWeCannotReadAreNamed) {
  for (const auto& [name, cause] : {std::pair{"pytorch_model-00001-of-00002.bin", "PyTorch pickle"},
                                    {"consolidated.safetensors", "Mistral's own layout"},
                                    {"adapter_model.safetensors", "not a whole model"}}) {
    const fs::path file = folder.write(name, "weights");
    EXPECT_THAT(refusal(), AllOf(HasSubstr(name), HasSubstr(cause)));
    fs::remove(file);
  }
}

TEST_F(Folder, PathsThatHoldNoModelAreNamed) {
  EXPECT_THAT(refusal("absent.gguf"), HasSubstr("No such file"));
  folder.write("notes.txt", "notes");
  EXPECT_THAT(refusal("notes.txt"), HasSubstr("is not a model that Sluice reads"));
  ASSERT_EQ(mkfifo((folder.path() / "pipe").c_str(), 0600), 0);
  EXPECT_THAT(refusal("pipe"), HasSubstr("is not a regular file"));
  fs::create_symlink("blobs/gone", folder.path() / "model.safetensors");
  EXPECT_THAT(refusal(), HasSubstr("is a link to blobs/gone, which is missing"));
  fs::remove(folder.path() / "config.json");
  EXPECT_THAT(refusal(), HasSubstr("no config.json"));
  fs::remove(folder.path() / "model.safetensors");
  EXPECT_THAT(refusal(), HasSubstr("holds no model"));
}

TEST_F(Folder, ConfigAloneHasSettingsAndNoTensors) {
  for (const fs::path& path : {folder.path(), folder.write("Qwen--Qwen3.json", R"({"model_type": "llama"})")}) {
    const Checkpoint checkpoint(path);
    EXPECT_EQ(checkpoint.container(), Container::config_only);
    EXPECT_EQ(checkpoint.path(), folder.path());
    EXPECT_EQ(checkpoint.config().text("model_type"), "llama");
    EXPECT_FALSE(checkpoint.matrix("token_embd.weight"));
  }
}

TEST_F(Folder, JsonThatIsNoConfigIsRefused) {
  const auto refusal_of_json = [&](const std::string& text) { return refusal(folder.write("other.json", text)); };
  EXPECT_THAT(refusal_of_json(R"({"version": "1.0"})"), HasSubstr("it has no model_type"));
  EXPECT_THAT(refusal_of_json("[1]"), HasSubstr("no JSON object"));
  EXPECT_THAT(refusal_of_json(R"({"model_type": )"), HasSubstr("not valid JSON"));
  EXPECT_THAT(refusal_of_json(std::string(30'000, ':')), HasSubstr("too large for a model's config"));
}

TEST_F(Folder, EveryFormOfAConfigGivesTheSameSettings) {
  const Metadata plain = config(R"({"model_type": "m", "dtype": "float16", "num_experts": 8, "eos_token_id": 2,
      "rope_parameters": {"rope_type": "yarn", "factor": 4.0, "rope_theta": 1e6}})");
  ASSERT_EQ(plain.values().size(), 7U);
  for (const char* form : {
           R"({"model_type": "m", "torch_dtype": "float16", "num_local_experts": 8, "eos_token_id": 2,
               "rope_theta": 1e6, "rope_scaling": {"type": "yarn", "factor": 4.0}, "sliding_window": null})",
           R"({"model_type": "wrapper", "torch_dtype": "float16", "eos_token_id": 2, "vision_config": {"depth": 2},
               "text_config": {"model_type": "m", "n_routed_experts": 8, "rope_theta": 1e6,
                               "rope_scaling": {"rope_type": "yarn", "factor": 4.0}}})",
           "\xEF\xBB\xBF{\r\n\"model_type\": \"m\", \"dtype\": \"float16\", \"num_experts\": 8, \"eos_token_id\": "
           "2,\r\n"
           "\"rope_parameters\": {\"rope_type\": \"default\", \"rope_theta\": 1e6},\r\n"
           "\"rope_scaling\": {\"type\": \"yarn\", \"factor\": 4.0}\r\n}\r\n",
       }) {
    EXPECT_EQ(config(form).values(), plain.values()) << form;
  }
}

TEST_F(Folder, BareInfinityAndAListOfEndTokensAreRead) {
  const Metadata settings = config(R"({"time_step_limit": [0, Infinity], "eos_token_id": [1, 7]})");
  EXPECT_THAT(settings.numbers("time_step_limit"), ElementsAre(0, std::numeric_limits<double>::max()));
  EXPECT_THAT(settings.integers("eos_token_id"), ElementsAre(1, 7));
}

TEST_F(Folder, SamplingDefaultsComeFromGenerationConfig) {
  folder.write("generation_config.json", R"({"temperature": 0.6, "do_sample": true, "eos_token_id": [3], "x": 1})");
  const Metadata settings = Checkpoint(folder.path()).config();
  EXPECT_EQ(settings.number("generation.temperature"), 0.6);
  EXPECT_EQ(settings.flag("generation.do_sample"), true);
  EXPECT_THAT(settings.integers("generation.eos_token_id"), ElementsAre(3));
  EXPECT_FALSE(settings.contains("generation.x"));
}

TEST_F(Folder, SettingIsConvertedOnlyWhereNothingIsLost) {
  const Metadata settings = config(R"({"whole": 3, "round": 8192.0, "half": 0.5, "name": "a", "none": []})");
  EXPECT_EQ(settings.number("whole"), 3.0);
  EXPECT_EQ(settings.integer("round"), 8192);
  EXPECT_THAT(settings.integers("whole"), ElementsAre(3));
  EXPECT_THAT(settings.texts("name"), ElementsAre("a"));
  EXPECT_TRUE(settings.texts("none").empty());
  EXPECT_EQ(settings.integer("absent"), std::nullopt);
  EXPECT_THAT(error_message([&] { settings.integer("half"); }),
              HasSubstr("config.json: half is a number, but Sluice needs a whole number"));
  EXPECT_THAT(error_message([&] { settings.flag("name"); }), HasSubstr("name is a string"));
}

}  // namespace
}  // namespace sluice::testing
