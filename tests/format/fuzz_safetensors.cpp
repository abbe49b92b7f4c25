// Fuzzes the safetensors reader. An input that starts as JSON does is taken for an index of shards.
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "format/soundness.h"
#include "support/temporary_folder.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const sluice::testing::TemporaryFolder folder;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  static const auto config = folder.write("config.json", R"({"model_type": "llama", "tie_word_embeddings": true})");
  const char* name = bytes.starts_with("{\"") ? "model.safetensors.index.json" : "model.safetensors";
  if (!sluice::testing::is_refused_or_sound(sluice::testing::replace_file(folder, name, bytes))) {
    std::abort();
  }
  return 0;
}
