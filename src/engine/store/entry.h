// The format of one stored page or snapshot: its file's name, its header and its checksum. docs/prefix-cache.md lays it
// out.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/sizes.h"
#include "engine/prefix_key.h"

namespace sluice::store {

inline constexpr uint32_t format_version = 1;
// Of what a snapshot holds, and how it is named. It goes into the name of their folder.
inline constexpr int32_t snapshot_version = 1;
// The header takes one block and the page is padded to whole ones, as O_DIRECT asks.
inline constexpr uint64_t block_bytes = 4 * kib;

constexpr uint64_t entry_bytes(uint64_t page_bytes) { return block_bytes + round_up(page_bytes, block_bytes); }

struct EntryName {
  PrefixKey model;
  PrefixKey parent;
  PrefixKey key;

  auto operator<=>(const EntryName&) const = default;
};

// What a listing tells of an entry.
struct Listed {
  EntryName name;
  uint64_t bytes = 0;
  int64_t used_ns = 0;  // since 1970
};

std::string folder_name(const PrefixKey& model);
std::string file_name(const EntryName& name);
// Each is empty for any text that the function above would not give.
std::optional<PrefixKey> parse_folder_name(std::string_view text);
std::optional<EntryName> parse_file_name(const PrefixKey& model, std::string_view text);

// Fills in all of an entry but its page, which starts at `block_bytes`, and its checksum.
void write_header(std::span<std::byte> entry, const EntryName& name, uint64_t page_bytes,
                  std::span<const int32_t> tokens);
void write_checksum(std::span<std::byte> entry);

// From an entry's first block. Empty unless the header is this version's, and agrees with the name and the size.
std::optional<std::vector<int32_t>> read_tokens(std::span<const std::byte> entry, const EntryName& name,
                                                uint64_t page_bytes);
bool is_sound(std::span<const std::byte> entry, const EntryName& name, uint64_t page_bytes);

}  // namespace sluice::store
