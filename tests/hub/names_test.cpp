#include <algorithm>
#include <filesystem>
#include <random>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "hub/model_name.h"
#include "hub/variants.h"

namespace sluice::hub {
namespace {

using Names = std::vector<std::string>;

Listing listing_of(const Names& paths) {
  Listing files;
  for (const std::string& path : paths) {
    files.push_back({.path = path, .git_sha1 = std::string(40, 'a')});
  }
  return files;
}

Names chosen(const Names& paths, std::string_view tag) {
  const std::vector<Variant> variants = find_variants(listing_of(paths));
  Names names;
  if (const Variant* variant = match_variant_or_only(variants, tag)) {
    std::ranges::transform(variant->files, std::back_inserter(names), &RepositoryFile::path);
  }
  return names;
}

std::string tags_of(const Names& paths) { return describe_tags(find_variants(listing_of(paths))); }

TEST(ModelName, SplitsAtTheFirstColon) {
  const ModelName name = parse_model_name("Qwen/Qwen3-30B-A3B-GGUF:Q8_0/a:b.gguf");
  EXPECT_EQ(name.repository, "Qwen/Qwen3-30B-A3B-GGUF");
  EXPECT_EQ(name.tag, "Q8_0/a:b.gguf");
  EXPECT_EQ(parse_model_name("a/b").tag, "");
}

TEST(ModelName, PathsAndMalformedNamesAreNoNames) {
  for (const char* text : {"", "model", "/a", "a/", "a/b/c", "./a", "../a", "a/..", "~/a", "a/b:", "a--b/c", "a/b c",
                           "a/b?c", "https://a/b", "a/-b"}) {
    EXPECT_FALSE(try_parse_model_name(text)) << text;
  }
}

TEST(Variants, TagIsTheLastWordThatNamesAQuantisation) {
  EXPECT_EQ(tags_of({"Qwen3-30B-A3B-Q4_K_M.gguf"}), "Q4_K_M");
  EXPECT_EQ(tags_of({"mixtral-8x7b-v0.1.Q5_0.gguf"}), "Q5_0");
  EXPECT_EQ(tags_of({"model_q4_k_m.GGUF"}), "Q4_K_M");
  EXPECT_EQ(tags_of({"Falcon-F1-7B.i1-IQ4_XS.gguf"}), "IQ4_XS");
  EXPECT_EQ(tags_of({"gpt-oss-20b-mxfp4.gguf"}), "MXFP4");
  EXPECT_EQ(tags_of({"m-Q4_K_M-imatrix.gguf"}), "Q4_K_M");
  EXPECT_EQ(tags_of({"BF16/m-BF16-00001-of-00001.gguf"}), "BF16");
  EXPECT_EQ(tags_of({"m-UD-Q4_K_XL.gguf"}), "UD-Q4_K_XL");
  EXPECT_EQ(tags_of({"Q8_0/model.gguf"}), "Q8_0");
  EXPECT_EQ(tags_of({"model.gguf"}), "model.gguf");
}

TEST(Variants, ProjectorsAndImportanceMatricesAreNoModels) {
  EXPECT_EQ(tags_of({"mmproj-Q4_K_M.gguf", "m.mmproj-f16.gguf", "imatrix.gguf", "m-Q8_0.gguf"}), "Q8_0");
}

TEST(Variants, TagMatchesWholeAndInAnyCase) {
  const Names paths{"m-Q4_K.gguf", "m-Q4_K_M.gguf", "m-F16.gguf", "m-BF16.gguf", "m-UD-Q4_K_M.gguf", "m-UD-Q2_K.gguf"};
  EXPECT_EQ(chosen(paths, "q4_k"), Names{"m-Q4_K.gguf"});
  EXPECT_EQ(chosen(paths, "F16"), Names{"m-F16.gguf"});
  EXPECT_EQ(chosen(paths, ""), Names{"m-Q4_K_M.gguf"});
  EXPECT_EQ(chosen(paths, "Q2_K"), Names{"m-UD-Q2_K.gguf"});
  EXPECT_EQ(chosen(paths, "m-bf16.gguf"), Names{"m-BF16.gguf"});
  EXPECT_EQ(chosen(paths, "Q4"), Names{});
}

TEST(Variants, TwoModelsOfOneQuantisationAreNamedByFile) {
  const Names paths{"base-Q4_K_M.gguf", "chat-Q4_K_M.gguf"};
  EXPECT_EQ(chosen(paths, ""), Names{});
  EXPECT_EQ(tags_of(paths), "base-Q4_K_M.gguf, chat-Q4_K_M.gguf");
  EXPECT_EQ(chosen(paths, "chat-Q4_K_M.gguf"), Names{"chat-Q4_K_M.gguf"});
}

TEST(Variants, ModelHeldBothWholeAndSplitIsTakenOnce) {
  EXPECT_EQ(chosen({"m-q4_k_m-00001-of-00002.gguf", "m-q4_k_m-00002-of-00002.gguf", "m-q4_k_m.gguf"}, ""),
            Names{"m-q4_k_m.gguf"});
}

TEST(Variants, NoTagMeansSafetensorsWhereThereAreBoth) {
  const Names paths{"m-Q4_K_M.gguf", "model.safetensors", "consolidated.safetensors", "config.json"};
  EXPECT_EQ(chosen(paths, ""), (Names{"config.json", "model.safetensors"}));
  EXPECT_EQ(chosen(paths, "Q4_K_M"), Names{"m-Q4_K_M.gguf"});
}

TEST(Variants, SentencePieceFileIsTakenOnlyWhereThereIsNoTokenizerJson) {
  EXPECT_EQ(chosen({"config.json", "tokenizer.model", "model.safetensors"}, ""),
            (Names{"tokenizer.model", "config.json", "model.safetensors"}));
  EXPECT_EQ(chosen({"config.json", "tokenizer.model", "tokenizer.json", "model.safetensors"}, ""),
            (Names{"tokenizer.json", "config.json", "model.safetensors"}));
}

TEST(Variants, ChoiceDoesNotDependOnTheOrderOfTheListing) {
  const Names parts{"Q4_K_M/m-Q4_K_M-00001-of-00003.gguf", "Q4_K_M/m-Q4_K_M-00002-of-00003.gguf",
                    "Q4_K_M/m-Q4_K_M-00003-of-00003.gguf"};
  Names paths{"m-Q8_0-00001-of-00002.gguf", "m-Q8_0-00002-of-00002.gguf", "config.json", "mmproj-F16.gguf"};
  paths.insert(paths.end(), parts.begin(), parts.end());
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    std::ranges::shuffle(paths, random);
    ASSERT_EQ(chosen(paths, ""), parts);
  }
}

TEST(Listing, WellFormedPathNeverLeavesItsFolder) {
  const Names pieces{"a", ".", "..", "/", "/", "b.gguf", std::string(1, '\0')};
  std::mt19937 random(2);
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string path;
    for (size_t count = random() % 7; count > 0; --count) {
      path += pieces[random() % pieces.size()];
    }
    if (is_well_formed(listing_of({path}).front())) {
      ++accepted;
      const std::string reached = (std::filesystem::path("/snapshot") / path.c_str()).lexically_normal();
      ASSERT_TRUE(reached.starts_with("/snapshot/") && !reached.ends_with('/')) << path;
    }
  }
  EXPECT_GT(accepted, 500);
}

}  // namespace
}  // namespace sluice::hub
