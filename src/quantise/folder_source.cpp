#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <set>

#include <fmt/core.h>

#include "format/gguf_writer.h"
#include "model/model.h"
#include "model/placed_weights.h"
#include "quantise/source.h"
#include "quantise/text_keys.h"

namespace sluice {
namespace {

// A rework takes and gives a whole matrix, which it holds both as floats and as stored.
uint64_t reworking_bytes(const WeightSource& weight) {
  const auto both_forms = [](const MatrixShape& shape) { return shape.bytes() + shape.weights() * sizeof(float); };
  const uint64_t own_bytes = weight.rework ? both_forms(weight.shape) : 0;
  if (!weight.parent) {
    return own_bytes;
  }
  return own_bytes + (weight.rework ? both_forms(weight.parent->shape) : 0) + reworking_bytes(*weight.parent);
}

SourceTensor dense_tensor(const Checkpoint& checkpoint, const WeightSource& weight) {
  SourceTensor tensor{.name = weight.name,
                      .extents = {weight.extents.begin(), weight.extents.end()},
                      .encoding = encoding_of(weight.shape.type),
                      .used_as_floats = weight.stays_float,
                      .held_bytes = reworking_bytes(weight)};
  tensor.open = [&checkpoint, &weight, row_bytes = tensor.row_bytes(tensor.encoding)] {
    return [reader = std::make_shared<WeightReader>(checkpoint, weight), row_bytes](
               uint64_t first_row, std::span<std::byte> out) { reader->read(first_row * row_bytes, out); };
  };
  return tensor;
}

// Sluice holds a table of each token's experts as floats, and a GGUF as integers.
SourceTensor as_integers(SourceTensor tensor) {
  tensor.encoding = safetensors_encoding("I32");
  tensor.open = [open = tensor.open] {
    return [read = open()](uint64_t first_row, std::span<std::byte> out) {
      read(first_row, out);
      for (size_t at = 0; at < out.size(); at += sizeof(float)) {
        float value = 0;
        std::memcpy(&value, &out[at], sizeof(value));
        const auto whole = static_cast<int32_t>(value);
        std::memcpy(&out[at], &whole, sizeof(whole));
      }
    };
  };
  return tensor;
}

// One matrix of each of a layer's experts, as a stack.
SourceTensor stacked_experts(const Checkpoint& checkpoint, std::string name, std::span<const StoredExpert> experts,
                             size_t part) {
  const MatrixShape shape = experts.front()[part].shape;
  RowReader reader = [&checkpoint, experts, part, shape](uint64_t first_row, std::span<std::byte> out) {
    for (uint64_t offset = first_row * shape.row_bytes(); !out.empty();) {
      const uint64_t within = offset % shape.bytes();
      const uint64_t bytes = std::min<uint64_t>(out.size(), shape.bytes() - within);
      checkpoint.read(experts[offset / shape.bytes()][part], within, out.first(bytes));
      offset += bytes;
      out = out.subspan(bytes);
    }
  };
  return {.name = std::move(name),
          .extents = {experts.size(), static_cast<uint64_t>(shape.rows), static_cast<uint64_t>(shape.columns)},
          .encoding = encoding_of(shape.type),
          .open = [reader] { return reader; }};
}

}  // namespace

Source folder_source(const Checkpoint& checkpoint, const Model& model) {
  Source source;
  source.keys.set("general.architecture", model.gguf_architecture);
  for (const auto& [key, value] : model.gguf_settings.values()) {
    source.keys.set(fmt::format("{}.{}", model.gguf_architecture, key), value);
  }
  write_text_keys(checkpoint, model.vocabulary, source.keys);

  // Layers that share a weight may each have named it.
  std::set<std::string_view> names{""};
  for (const WeightSource& weight : model.weights) {
    if (names.insert(weight.name).second) {
      const SourceTensor tensor = dense_tensor(checkpoint, weight);
      source.tensors.push_back(weight.name.ends_with("tid2eid.weight") ? as_integers(tensor) : tensor);
    }
  }
  constexpr auto parts = std::to_array<std::string_view>({"gate", "up", "down"});
  for (size_t layer = 0; layer < model.experts.size(); ++layer) {
    for (size_t part = 0; part < parts.size(); ++part) {
      // Some families' experts have no gate.
      if (model.experts[layer].front()[part].shape.rows > 0) {
        std::string name = fmt::format("blk.{}.ffn_{}_exps.weight", model.expert_layers[layer], parts[part]);
        source.tensors.push_back(stacked_experts(checkpoint, std::move(name), model.experts[layer], part));
      }
    }
  }
  return source;
}

}  // namespace sluice
