// Fuzzes the safetensors reader. An input that starts as JSON does is taken for an index of shards.
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

#include "format/soundness.h"
#include "support/temporary_folder.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const sluice::testing::TemporaryFolder folder;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  const char* name = bytes.starts_with("{\"") ? "model.safetensors.index.json" : "model.safetensors";
  const auto path = sluice::testing::replace_file(folder, name, bytes);
  // The families differ in how they lay out a stack of experts.
  for (const std::string family : {"llama", "llama4", "gpt_oss"}) {
    sluice::testing::replace_file(folder, "config.json",
                                  R"({"tie_word_embeddings": true, "model_type": ")" + family + "\"}");
    if (!sluice::testing::is_refused_or_sound(path)) {
      std::abort();
    }
  }
  return 0;
}
