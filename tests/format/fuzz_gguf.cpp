// Fuzzes the GGUF reader, and the translation of its keys.
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "format/soundness.h"
#include "support/temporary_folder.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const sluice::testing::TemporaryFolder folder;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);

  if (!sluice::testing::is_refused_or_sound(sluice::testing::replace_file(folder, "model.gguf", bytes))) {
    std::abort();
  }
  return 0;
}
