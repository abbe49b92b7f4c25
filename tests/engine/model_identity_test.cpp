#include <sys/stat.h>

#include <gtest/gtest.h>

#include "engine/prefix_store.h"
#include "format/checkpoint.h"
#include "support/temporary_folder.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

class ModelIdentity : public ::testing::Test {
 protected:
  ModelIdentity() {
    const std::string header = R"({"model.norm.weight":{"dtype":"F32","shape":[250000],"data_offsets":[0,1000000]}})";
    std::string length(8, '\0');
    length[0] = static_cast<char>(header.size());
    weights = folder.write("model/model.safetensors", length + header + std::string(1000000, '\0'));
    folder.write("model/config.json", R"({"model_type": "llama", "rope_theta": 10000})");
  }

  PrefixKey identity(const std::string& name = "model", std::string_view layout = "cpu") const {
    return identify_model(Checkpoint(folder.path() / name), layout);
  }

  std::pair<time_t, long> change_time() const {
    struct stat status{};
    stat(weights.c_str(), &status);
    return {status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
  }

  testing::TemporaryFolder folder;
  fs::path weights;
};

TEST_F(ModelIdentity, IsTheSameThroughLinksAndForOtherSamplingDefaults) {
  folder.write("snapshot/config.json", R"({"rope_theta": 10000, "model_type": "llama"})");
  folder.write("snapshot/generation_config.json", R"({"temperature": 0.5})");
  fs::create_symlink("../model/model.safetensors", folder.path() / "snapshot/model.safetensors");
  EXPECT_EQ(identity("snapshot"), identity());
}

TEST_F(ModelIdentity, ChangesWithTheSettingsAndTheLayout) {
  const PrefixKey before = identity();
  EXPECT_NE(identity("model", "cuda"), before);
  folder.write("model/config.json", R"({"model_type": "llama", "rope_theta": 10001})");
  EXPECT_NE(identity(), before);
}

TEST_F(ModelIdentity, ChangesWithOneByteRewrittenInPlaceUnderTheOldDate) {
  const PrefixKey before = identity();
  const auto date = fs::last_write_time(weights);
  // A file system's clock moves in ticks.
  for (const auto changed = change_time(); change_time() == changed;) {
    std::fstream(weights, std::ios::in | std::ios::out | std::ios::binary).seekp(200) << 'x';
    fs::last_write_time(weights, date);
  }
  EXPECT_NE(identity(), before);
}

}  // namespace
}  // namespace sluice
