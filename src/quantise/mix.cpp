#include "quantise/mix.h"

#include <algorithm>
#include <charconv>

#include "format/gguf_writer.h"

namespace sluice {
namespace {

// Fewer rows than this are gates or mixing factors, each of which steers many values. They weigh next to nothing.
constexpr uint64_t few_rows = 128;

// "blk.3.attn_v.weight" is the role "attn_v.weight" in layer 3.
struct Place {
  int layer = -1;
  std::string_view role;
};

Place place_of(std::string_view name) {
  constexpr std::string_view prefix = "blk.";
  Place place{.role = name};
  if (name.starts_with(prefix)) {
    std::from_chars(name.data() + prefix.size(), name.data() + name.size(), place.layer);
    place.role = name.substr(name.find('.', prefix.size()) + 1);
  }
  return place;
}

// llama.cpp takes only F32 for what it adds, multiplies value by value, or convolves with. A router could be
// quantised, but a small error there changes which experts run.
bool must_stay_float(const SourceTensor& tensor) {
  const auto named = [&](std::string_view part) { return tensor.name.find(part) != std::string::npos; };
  return tensor.used_as_floats || tensor.rows() <= 1 || !tensor.name.ends_with(".weight") || named("norm") ||
         named("ffn_gate_inp") || named("conv1d") || named(".conv.");
}

struct Outline {
  int layers = 0;
  std::string_view head = "token_embd.weight";
};

TensorType wanted_type(const Mix& mix, const Outline& outline, const SourceTensor& tensor) {
  const Place place = place_of(tensor.name);
  const std::string_view role = place.role;
  if (tensor.rows() < few_rows) {
    return TensorType::q8_0;
  }
  if (role == outline.head || role.starts_with("attn_k") || role.starts_with("attn_v")) {
    return mix.sensitive;
  }
  // With those that hold keys and values among other rows.
  constexpr auto exits =
      std::to_array<std::string_view>({"ffn_down", "attn_output", "ssm_out", "shortconv.out_proj", "attn_qkv"});
  if (std::ranges::any_of(exits, [role](std::string_view start) { return role.starts_with(start); })) {
    const int quarter = outline.layers / 4;
    return place.layer < quarter || place.layer >= outline.layers - quarter ? mix.outer_exits : mix.middle_exits;
  }
  return mix.usual;
}

// A row is a whole number of blocks. The formats of 32 have no groups to help them, so each gets a bit more.
TensorType fit_to_row(TensorType type, uint64_t columns) {
  if (columns % layout_of(type).block_weights == 0) {
    return type;
  }
  if (columns % layout_of(TensorType::q8_0).block_weights != 0) {
    return TensorType::f16;
  }
  return type == TensorType::q4_k ? TensorType::q5_0 : type == TensorType::q5_k ? TensorType::q5_1 : TensorType::q8_0;
}

Encoding encoding_for(const Mix& mix, const Outline& outline, const SourceTensor& tensor) {
  const Encoding& stored = tensor.encoding;
  if (!tensor_type_of(stored)) {
    return stored;  // such as a table of integers
  }
  if (must_stay_float(tensor)) {
    return encoding_of(TensorType::f32);
  }
  if (tensor_type_of(stored) == TensorType::int4) {
    return encoding_of(TensorType::q4_0);  // it has the same codes, and a model may have been trained for them
  }
  const Encoding wanted = encoding_of(fit_to_row(wanted_type(mix, outline, tensor), tensor.columns()));
  // Rounding again would add error and save nothing.
  const bool is_small_enough = ggml_id_of(stored) && tensor.row_bytes(stored) <= tensor.row_bytes(wanted);
  return is_small_enough ? stored : wanted;
}

}  // namespace

std::vector<Encoding> choose_encodings(const Mix& mix, std::span<const SourceTensor> tensors) {
  Outline outline;
  for (const SourceTensor& tensor : tensors) {
    outline.layers = std::max(outline.layers, place_of(tensor.name).layer + 1);
    if (tensor.name == "output.weight") {
      outline.head = tensor.name;
    }
  }
  std::vector<Encoding> encodings;
  encodings.reserve(tensors.size());
  for (const SourceTensor& tensor : tensors) {
    encodings.push_back(encoding_for(mix, outline, tensor));
  }
  return encodings;
}

}  // namespace sluice
