// Fuzzes the readers of a stored page and of its file's name. The input is laid over a sound entry by exclusive or,
// since no fuzzer would find the keys by itself.
#include <algorithm>
#include <cstdlib>

#include "engine/store/entry.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace sluice;
  constexpr uint64_t page_bytes = 100;
  const std::vector<int32_t> tokens{5, 6, 7};
  const store::EntryName name{{1, 2}, {3, 4}, PrefixKey{3, 4}.then(tokens)};
  std::vector<std::byte> sound(store::entry_bytes(page_bytes));
  store::write_header(sound, name, page_bytes, tokens);
  store::write_checksum(sound);

  std::vector<std::byte> entry = sound;
  for (size_t i = 0; i < std::min(size, entry.size()); ++i) {
    entry[i] ^= std::byte{data[i]};
  }
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  const std::optional<store::EntryName> named = store::parse_file_name(name.model, text);
  const std::optional<PrefixKey> model = store::parse_folder_name(text);
  if (store::is_sound(entry, name, page_bytes) != (entry == sound) ||
      store::read_tokens(entry, name, page_bytes).value_or(tokens) != tokens ||
      store::read_tokens(std::as_bytes(std::span(text)), name, page_bytes).value_or(tokens) != tokens ||
      (named && store::file_name(*named) != text) || (model && store::folder_name(*model) != text)) {
    std::abort();
  }
  return 0;
}
