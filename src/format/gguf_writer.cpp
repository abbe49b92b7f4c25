#include "format/gguf_writer.h"

#include <utility>

#include "base/sizes.h"
#include "format/gguf_header.h"

namespace sluice {
namespace {

using enum GgufValueType;

template <class Number>
void append(std::string& out, Number number) {
  out.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void append(std::string& out, std::string_view text) {
  append<uint64_t>(out, text.size());
  out += text;
}

template <class Stored>
void append_one(std::string& out, GgufValueType type, Stored value) {
  append(out, type);
  append(out, value);
}

template <class Stored, class Element>
void append_list(std::string& out, GgufValueType type, const std::vector<Element>& elements) {
  append_one(out, list, type);
  append<uint64_t>(out, elements.size());
  for (const Element& element : elements) {
    append(out, static_cast<Stored>(element));
  }
}

struct ValueWriter {
  std::string& out;

  void operator()(bool value) const { append_one<uint8_t>(out, boolean, value); }
  void operator()(double value) const { append_one(out, f32, static_cast<float>(value)); }
  void operator()(const std::string& value) const { append_one<std::string_view>(out, string, value); }
  void operator()(const std::vector<double>& values) const { append_list<float>(out, f32, values); }
  void operator()(const std::vector<int64_t>& values) const { append_list<int32_t>(out, i32, values); }
  void operator()(const std::vector<std::string>& values) const { append_list<std::string_view>(out, string, values); }
  void operator()(int64_t value) const {
    if (std::in_range<uint32_t>(value) || std::in_range<int32_t>(value)) {
      append_one(out, value < 0 ? i32 : u32, static_cast<uint32_t>(value));
    } else {
      append_one(out, i64, value);
    }
  }
};

}  // namespace

Encoding encoding_of(TensorType type) {
  const TypeLayout& layout = layout_of(type);
  return {std::string(layout.name), static_cast<uint32_t>(layout.block_weights),
          static_cast<uint32_t>(layout.block_bytes)};
}

std::optional<uint32_t> ggml_id_of(const Encoding& encoding) {
  constexpr uint32_t id_limit = 64;
  for (uint32_t id = 0; id < id_limit; ++id) {
    if (const Encoding known = ggml_encoding(id);
        known.name == encoding.name && known.block_bytes == encoding.block_bytes) {
      return id;
    }
  }
  return std::nullopt;
}

void GgufWriter::add_key(std::string_view key, const Metadata::Value& value) {
  append(keys_, key);
  std::visit(ValueWriter{keys_}, value);
  ++key_count_;
}

void GgufWriter::add_stored_key(std::string_view bytes) {
  keys_ += bytes;
  ++key_count_;
}

uint64_t GgufWriter::add_tensor(std::string_view name, std::span<const uint64_t> extents, const Encoding& encoding,
                                uint64_t bytes) {
  append(tensors_, name);
  append<uint32_t>(tensors_, extents.size());
  for (size_t axis = extents.size(); axis > 0; --axis) {
    append(tensors_, extents[axis - 1]);
  }
  append(tensors_, ggml_id_of(encoding).value());
  append(tensors_, data_bytes_);
  ++tensor_count_;
  return std::exchange(data_bytes_, data_bytes_ + round_up(bytes, gguf_alignment_bytes));
}

std::string GgufWriter::header() const {
  constexpr uint32_t version = 3;
  std::string out(gguf_magic);
  append(out, version);
  append(out, tensor_count_);
  append(out, key_count_);
  out += keys_;
  out += tensors_;
  out.resize(round_up(out.size(), gguf_alignment_bytes));
  return out;
}

}  // namespace sluice
