#include "format/quantisation.h"

#include <algorithm>
#include <array>
#include <optional>
#include <span>

#include <fmt/core.h>

#include "format/diagnosis.h"

namespace sluice {
namespace {

const std::string section = "quantization_config.";
constexpr int64_t usual_block_side = 128;

bool mentions(std::string_view text, std::string_view word) { return text.find(word) != std::string_view::npos; }

bool has_section(const Metadata& config, const std::string& prefix) {
  const auto setting = config.values().lower_bound(prefix);
  return setting != config.values().end() && setting->first.starts_with(prefix);
}

// ModelOpt's own file names an algorithm and no method. MLX names neither.
std::string_view method_of(const Metadata& config) {
  const std::string_view method = config.text(section + "quant_method").value_or("");
  if (method.starts_with("modelopt") || (method.empty() && config.contains(section + "quant_algo"))) {
    return "modelopt";
  }
  return method.empty() && config.contains(section + "bits") && config.contains(section + "group_size") ? "MLX"
                                                                                                        : method;
}

// One of the config_groups of compressed-tensors or ModelOpt.
struct Group {
  const Metadata& config;
  std::string prefix;

  int64_t bits() const { return config.integer(prefix + "weights.num_bits").value_or(0); }
  bool is_integer() const { return config.text(prefix + "weights.type").value_or("int") == "int"; }
  bool is_symmetric() const { return config.flag(prefix + "weights.symmetric").value_or(true); }
  std::optional<int64_t> size() const { return config.integer(prefix + "weights.group_size"); }
  std::span<const std::string> targets() const { return config.texts(prefix + "targets"); }

  // Old versions wrote "128x128", which is what Sluice assumes anyway.
  std::span<const int64_t> block() const {
    const auto* sides = std::get_if<std::vector<int64_t>>(config.find(prefix + "weights.block_structure"));
    return sides != nullptr ? *sides : std::span<const int64_t>();
  }

  TensorType type() const {
    if (is_integer()) {
      return is_symmetric() ? TensorType::int4 : TensorType::q5_0;
    }
    if (bits() == 8) {
      return size() == 32 ? TensorType::bf16 : TensorType::fp8;
    }
    return size() == 32 ? TensorType::mxfp4 : TensorType::nvfp4;
  }
};

std::vector<Group> groups_of(const Metadata& config) {
  constexpr std::string_view mark = "weights.num_bits";
  const std::string prefix = section + "config_groups.";
  std::vector<Group> groups;
  for (auto entry = config.values().lower_bound(prefix);
       entry != config.values().end() && entry->first.starts_with(prefix); ++entry) {
    if (entry->first.ends_with(mark)) {
      groups.push_back({config, entry->first.substr(0, entry->first.size() - mark.size())});
    }
  }
  return groups;
}

std::string unsupported_in(const Metadata& config) {
  constexpr auto methods =
      std::to_array<std::string_view>({"fp8", "fbgemm_fp8", "mxfp8", "mxfp4", "compressed-tensors", "modelopt"});
  const std::string_view method = method_of(config);
  if (std::ranges::find(methods, method) == methods.end()) {
    return !method.empty() ? printable(method) : has_section(config, section) ? "an unnamed method" : "";
  }
  if (const std::string_view algorithm = config.text(section + "quant_algo").value_or("");
      mentions(algorithm, "INT") || mentions(algorithm, "AWQ") || mentions(algorithm, "SVD")) {
    return fmt::format("{}'s {}", method, printable(algorithm));
  }
  if (has_section(config, section + "transform_config.config_groups.")) {
    return fmt::format("{} after a rotation", method);
  }
  if (config.text(section + "sparsity_config.format").value_or("dense") != "dense") {
    return fmt::format("{} in a sparse format", method);
  }
  for (const Group& group : groups_of(config)) {
    if (group.bits() != 4 && (group.is_integer() || group.bits() != 8)) {
      return fmt::format("{} in {}-bit {}", method, group.bits(), group.is_integer() ? "integers" : "floats");
    }
    if (!group.is_integer() && !group.is_symmetric()) {
      return fmt::format("{} in floats with zero points", method);
    }
  }
  return {};
}

// A kind of matrix that quantisers take or leave as a whole, with the words that their lists of modules use for it.
struct Kind {
  std::string_view gguf_mark;
  std::array<std::string_view, 3> words;

  bool is_among(std::span<const std::string> modules) const {
    return std::ranges::any_of(modules, [&](const std::string& module) {
      const bool is_a_detail = mentions(module, "norm") || mentions(module, "indexer") || mentions(module, "conv1d") ||
                               mentions(module, "expert_gate") || mentions(module, "mtp") || mentions(module, "vis");
      return !is_a_detail &&
             std::ranges::any_of(words, [&](std::string_view word) { return !word.empty() && mentions(module, word); });
    });
  }
};

// The first that fits a name counts.
constexpr auto kinds = std::to_array<Kind>({
    {"_exps.", {".experts"}},
    {"_shexp.", {"shared_expert", "shared_mlp"}},
    {".ffn_", {"mlp.up_proj", "mlp\\.(gate|up"}},
    {".ssm_", {"linear_attn", "mixer.in_proj", "mamba"}},
    {".attn_", {"self_attn", "mixer.q_proj"}},
});

std::optional<TensorType> declared_type(const Metadata& config, const Kind& kind) {
  const bool is_expert = &kind == &kinds.front();
  // A list that names some layers' experts leaves most of them quantised.
  for (const char* list : {"modules_to_not_convert", "ignore", "exclude_modules"}) {
    if (!is_expert && kind.is_among(config.texts(section + list))) {
      return std::nullopt;
    }
  }
  if (const std::vector<Group> groups = groups_of(config); !groups.empty()) {
    auto group = std::ranges::find_if(groups, [&](const Group& each) { return kind.is_among(each.targets()); });
    if (group == groups.end()) {
      group =
          std::ranges::find_if(groups, [](const Group& each) { return std::ranges::count(each.targets(), "Linear"); });
    }
    return group != groups.end() ? std::optional(group->type()) : std::nullopt;
  }
  const std::string_view method = method_of(config);
  const std::string_view algorithm = config.text(section + "quant_algo").value_or("");
  if (is_expert && (method == "mxfp4" || mentions(algorithm, "MXFP4") || config.text("expert_dtype") == "fp4")) {
    return TensorType::mxfp4;
  }
  if (mentions(algorithm, "NVFP4")) {
    return TensorType::nvfp4;
  }
  if (method == "mxfp8" || algorithm == "MXFP8") {
    return TensorType::bf16;
  }
  return method.ends_with("fp8") || algorithm.starts_with("FP8") ? std::optional(TensorType::fp8) : std::nullopt;
}

}  // namespace

Quantisation read_quantisation(const Metadata& config) {
  Quantisation quantisation{.unsupported = unsupported_in(config)};
  const auto add_block = [&](std::span<const int64_t> sides) {
    if (sides.size() == 2) {
      quantisation.scale_rows.push_back(sides[0]);
      quantisation.scale_columns.push_back(sides[1]);
    }
  };
  add_block(config.integers(section + "weight_block_size"));
  for (const Group& group : groups_of(config)) {
    add_block(group.block());
    quantisation.scale_columns.push_back(group.size().value_or(0));
    quantisation.has_zero_points |= !group.is_symmetric();
  }
  add_block(std::array{usual_block_side, usual_block_side});
  return quantisation;
}

TensorType assumed_type(const Metadata& config, std::string_view gguf_name, int columns) {
  const TensorType plain = config.text("dtype") == "float32" ? TensorType::f32 : TensorType::bf16;
  // The head is left alone, unless it is named.
  for (const Group& group : gguf_name == "output.weight" ? groups_of(config) : std::vector<Group>()) {
    if (std::ranges::count(group.targets(), "lm_head") > 0 && columns % layout_of(group.type()).block_weights == 0) {
      return unsupported_in(config).empty() ? group.type() : plain;
    }
  }
  const auto kind = std::ranges::find_if(kinds, [&](const Kind& each) { return mentions(gguf_name, each.gguf_mark); });
  if (kind == kinds.end() || !gguf_name.ends_with(".weight") || mentions(gguf_name, "gate_inp") ||
      mentions(gguf_name, "norm") || mentions(gguf_name, "conv") || mentions(gguf_name, "compressor") ||
      !unsupported_in(config).empty()) {
    return plain;
  }
  const TensorType type = declared_type(config, *kind).value_or(plain);
  return columns % layout_of(type).block_weights == 0 ? type : TensorType::f32;
}

}  // namespace sluice
