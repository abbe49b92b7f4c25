#include "format/gguf_header.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include "base/sizes.h"
#include "format/diagnosis.h"

namespace sluice {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers and weights are used as they lie in the file");

// A file of many gigabytes has room for any count that a flipped bit can make, so its size alone is no guard.
constexpr uint64_t key_count_limit = 65'536;
constexpr uint64_t key_limit_bytes = 65'535;
constexpr uint64_t string_limit_bytes = 64 * mib;
constexpr uint64_t list_length_limit = 4'194'304;
constexpr uint64_t decoded_limit_bytes = 256 * mib;
constexpr uint32_t rank_limit = 4;

// Reads the fields of a header in order, through a buffer, and keeps count of the memory that they will take.
class HeaderCursor {
 public:
  explicit HeaderCursor(const File& file) : file_(file), buffer_(64 * kib) {}

  const File& file() const { return file_; }
  uint64_t position() const { return position_; }

  template <class Number>
  Number number() {
    Number value{};
    read(std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  // A count of `things`, each of which takes at least `stored_bytes` in the file and `decoded_bytes` in memory.
  uint64_t count(std::string_view things, uint64_t limit, uint64_t stored_bytes, uint64_t decoded_bytes) {
    const auto count = number<uint64_t>();
    if (count > limit) {
      refuse_damaged(file_, "its header counts {} {}, and the limit is {}", count, things, limit);
    }
    require(count * stored_bytes);
    decoded_bytes_ += count * decoded_bytes;
    if (decoded_bytes_ > decoded_limit_bytes) {
      refuse_damaged(file_, "its header would take more than the limit of {}", format_size(decoded_limit_bytes));
    }
    return count;
  }

  std::string string(uint64_t limit_bytes) {
    std::string text(count("bytes in one string", limit_bytes, 1, 1), '\0');
    read(std::as_writable_bytes(std::span(text)));
    return text;
  }

 private:
  void require(uint64_t bytes) const {
    if (bytes > file_.size_bytes() - position_) {
      refuse_cut_short(file_, "its header alone needs at least", position_ + bytes);
    }
  }

  void read(std::span<std::byte> out) {
    require(out.size());
    while (!out.empty()) {
      if (unread_.empty()) {
        unread_ = std::span(buffer_).first(std::min<uint64_t>(buffer_.size(), file_.size_bytes() - position_));
        file_.read(position_, unread_);
      }
      const size_t bytes = std::min(out.size(), unread_.size());
      std::memcpy(out.data(), unread_.data(), bytes);
      out = out.subspan(bytes);
      unread_ = unread_.subspan(bytes);
      position_ += bytes;
    }
  }

  const File& file_;
  std::vector<std::byte> buffer_;
  std::span<std::byte> unread_;
  uint64_t position_ = 0;
  uint64_t decoded_bytes_ = 0;
};

// Integers of every width become int64_t, and floats double.
template <class Stored>
auto read_element(HeaderCursor& cursor) {
  if constexpr (std::is_same_v<Stored, std::string>) {
    return cursor.string(string_limit_bytes);
  } else {
    return static_cast<std::conditional_t<std::is_integral_v<Stored>, int64_t, double>>(cursor.number<Stored>());
  }
}

template <class Stored>
Metadata::Value read_one_or_list(HeaderCursor& cursor, bool is_list) {
  if (!is_list) {
    return read_element<Stored>(cursor);
  }
  using Element = decltype(read_element<Stored>(cursor));
  constexpr uint64_t stored_bytes = std::min(sizeof(Stored), sizeof(uint64_t));  // a string has at least its length
  const uint64_t length = cursor.count("entries in one list", list_length_limit, stored_bytes, sizeof(Element));
  std::vector<Element> list;
  list.reserve(length);
  while (list.size() < length) {
    list.push_back(read_element<Stored>(cursor));
  }
  return list;
}

Metadata::Value read_value(HeaderCursor& cursor, std::string_view key) {
  auto type = cursor.number<GgufValueType>();
  const bool is_list = type == GgufValueType::list;
  if (is_list) {
    type = cursor.number<GgufValueType>();
  }
  switch (type) {
    case GgufValueType::u8:
      return read_one_or_list<uint8_t>(cursor, is_list);
    case GgufValueType::i8:
      return read_one_or_list<int8_t>(cursor, is_list);
    case GgufValueType::u16:
      return read_one_or_list<uint16_t>(cursor, is_list);
    case GgufValueType::i16:
      return read_one_or_list<int16_t>(cursor, is_list);
    case GgufValueType::u32:
      return read_one_or_list<uint32_t>(cursor, is_list);
    case GgufValueType::i32:
      return read_one_or_list<int32_t>(cursor, is_list);
    case GgufValueType::u64:  // only a hash or a seed uses the top bit, and those keep their bits
    case GgufValueType::i64:
      return read_one_or_list<int64_t>(cursor, is_list);
    case GgufValueType::f32:
      return read_one_or_list<float>(cursor, is_list);
    case GgufValueType::f64:
      return read_one_or_list<double>(cursor, is_list);
    case GgufValueType::boolean:
      return is_list ? read_one_or_list<uint8_t>(cursor, true) : Metadata::Value(cursor.number<uint8_t>() != 0);
    case GgufValueType::string:
      return read_one_or_list<std::string>(cursor, is_list);
    case GgufValueType::list:
      fail("{}: {} is a list of lists, which Sluice does not read. Write the file again without that key.",
           cursor.file().path().string(), printable(key));
  }
  refuse_damaged(cursor.file(), "{} has the unknown value type {}", printable(key), static_cast<uint32_t>(type));
}

void check_magic_and_version(HeaderCursor& cursor) {
  const std::string name = cursor.file().path().string();
  const auto magic = cursor.number<std::array<char, gguf_magic.size()>>();
  if (!std::ranges::equal(magic, gguf_magic)) {
    fail("{} is not a GGUF file: it does not start with \"GGUF\". Check the path, or download it again.", name);
  }
  const auto version = cursor.number<uint32_t>();
  if (version != 0 && (version & 0xFFFFFF) == 0) {
    fail("{} is a big-endian GGUF. Use a little-endian one, or convert it with gguf-convert-endian.", name);
  }
  if (version != 2 && version != 3) {
    fail("{} is GGUF version {}, and Sluice reads versions 2 and 3. {}", name, version,
         version < 2 ? "Download a newer conversion of the model." : "Update Sluice, or download the file again.");
  }
}

void read_key(HeaderCursor& cursor, GgufHeader& header) {
  const uint64_t offset = cursor.position();
  std::string key = cursor.string(key_limit_bytes);
  if (header.metadata.contains(key)) {
    refuse_damaged(cursor.file(), "it has two keys named {}", printable(key));
  }
  header.metadata.set(key, read_value(cursor, key));
  header.keys.push_back({std::move(key), offset, cursor.position() - offset});
}

void read_tensor(HeaderCursor& cursor, uint64_t alignment_bytes, GgufHeader& header) {
  std::string name = cursor.string(tensor_name_limit_bytes);
  const auto rank = cursor.number<uint32_t>();
  if (rank > rank_limit) {
    refuse_damaged(cursor.file(), "tensor {} has {} dimensions, and the limit is {}", printable(name), rank,
                   rank_limit);
  }
  // The file gives the innermost first.
  std::vector<uint64_t>& extents = header.extents.emplace_back(rank);
  for (uint32_t axis = rank; axis > 0; --axis) {
    extents[axis - 1] = cursor.number<uint64_t>();
  }
  Tensor tensor = measure_tensor(cursor.file(), name, ggml_encoding(cursor.number<uint32_t>()), extents);
  tensor.offset = cursor.number<uint64_t>();
  if (tensor.offset % alignment_bytes != 0) {
    refuse_damaged(cursor.file(), "the offset of tensor {} is not a multiple of {}", printable(name), alignment_bytes);
  }
  header.tensors.push_back({std::move(name), std::move(tensor)});
}

}  // namespace

GgufHeader read_gguf_header(const File& file) {
  constexpr uint64_t smallest_tensor_bytes = 24;
  constexpr uint64_t smallest_key_bytes = 13;
  HeaderCursor cursor(file);
  check_magic_and_version(cursor);
  const uint64_t tensor_count = cursor.count("tensors", tensor_count_limit, smallest_tensor_bytes, sizeof(NamedTensor));
  const uint64_t key_count = cursor.count("keys", key_count_limit, smallest_key_bytes, sizeof(Metadata::Value));
  GgufHeader header{.metadata = Metadata(file.path().string())};
  while (header.keys.size() < key_count) {
    read_key(cursor, header);
  }

  const auto alignment_bytes =
      static_cast<uint64_t>(header.metadata.integer("general.alignment").value_or(gguf_alignment_bytes));
  if (!std::has_single_bit(alignment_bytes) || alignment_bytes > gib) {
    refuse_damaged(file, "its alignment of {} is not a power of two up to 1 GiB", alignment_bytes);
  }
  while (header.tensors.size() < tensor_count) {
    read_tensor(cursor, alignment_bytes, header);
  }
  header.data_offset = round_up(cursor.position(), alignment_bytes);
  return header;
}

}  // namespace sluice
