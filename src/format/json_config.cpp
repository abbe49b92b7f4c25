#include "format/json_config.h"

#include <algorithm>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/sizes.h"
#include "format/diagnosis.h"

namespace sluice {
namespace {

constexpr uint64_t config_limit_bytes = 32 * mib;
constexpr int setting_count_limit = 20'000;
constexpr size_t setting_name_limit_bytes = 256;

using Settings = std::map<std::string, Metadata::Value>;

bool fits_integer(const Json& value) {
  return value.is_number_integer() &&
         !(value.is_number_unsigned() && value.get<uint64_t>() > uint64_t{std::numeric_limits<int64_t>::max()});
}

// As transformers writes it.
bool is_tagged_infinity(const Json& value) { return value == Json{{"__float__", "Infinity"}}; }

// Empty for null, and for a list of lists or objects.
std::optional<Metadata::Value> value_of(const Json& value) {
  const auto is_list_of = [&](auto test) { return value.is_array() && std::all_of(value.begin(), value.end(), test); };
  if (value.is_boolean()) {
    return value.get<bool>();
  }
  if (value.is_number()) {
    return fits_integer(value) ? Metadata::Value(value.get<int64_t>()) : Metadata::Value(value.get<double>());
  }
  if (value.is_string()) {
    return value.get<std::string>();
  }
  if (is_list_of(fits_integer)) {
    return value.get<std::vector<int64_t>>();
  }
  if (is_list_of([](const Json& entry) { return entry.is_number() || is_tagged_infinity(entry); })) {
    std::vector<double> numbers;
    for (const Json& entry : value) {
      numbers.push_back(entry.is_number() ? entry.get<double>() : std::numeric_limits<double>::max());
    }
    return numbers;
  }
  if (is_list_of([](const Json& entry) { return entry.is_string(); })) {
    return value.get<std::vector<std::string>>();
  }
  return std::nullopt;
}

void flatten(const Json& object, const std::string& prefix, Settings& settings) {
  for (auto entry = object.begin(); entry != object.end(); ++entry) {
    // No setting has so long a name, and each key under it would repeat it.
    if (prefix.size() + entry.key().size() > setting_name_limit_bytes) {
      continue;
    }
    if (entry->is_object()) {
      flatten(*entry, prefix + entry.key() + '.', settings);
    } else if (std::optional<Metadata::Value> value = value_of(*entry)) {
      settings.emplace(prefix + entry.key(), std::move(*value));
    }
  }
}

// ModelOpt may give every expert's matrices an entry here, which only says what their tensors show.
std::string without_quantised_layers(std::string text) {
  constexpr std::string_view key = "\"quantized_layers\": {";
  const size_t found = text.find(key);
  if (found == std::string::npos) {
    return text;
  }
  const size_t begin = found + key.size();
  size_t end = begin;
  for (int depth = 1; end < text.size() && (depth += (text[end] == '{') - (text[end] == '}')) > 0;) {
    ++end;
  }
  return text.erase(begin, end - begin);
}

Settings read_settings(const std::filesystem::path& path) {
  const File file = open_model_file(path);
  const std::string text = without_quantised_layers(first_bytes(file, config_limit_bytes));
  // Counted before parsing, which takes time quadratic in the keys of one object.
  if (file.size_bytes() > config_limit_bytes || std::ranges::count(text, ':') > setting_count_limit) {
    fail(
        "{} is too large for a model's config: the limits are {} and {} settings. Name the model's folder or its "
        "config.json.",
        path.string(), format_size(config_limit_bytes), setting_count_limit);
  }
  const Json json = parse_json(text, path.string());
  if (!json.is_object()) {
    fail("{} is not a model's config: it is no JSON object. Name the model's folder or its config.json.",
         path.string());
  }
  Settings settings;
  flatten(json, "", settings);
  return settings;
}

// Removes the settings under `prefix`, and returns them without it.
Settings take_group(Settings& settings, const std::string& prefix) {
  Settings group;
  for (auto entry = settings.lower_bound(prefix); entry != settings.end() && entry->first.starts_with(prefix);) {
    group.emplace(entry->first.substr(prefix.size()), std::move(entry->second));
    entry = settings.erase(entry);
  }
  return group;
}

// What `settings` already has is kept.
void add_group(Settings& settings, const std::string& prefix, const Settings& group) {
  for (const auto& [key, value] : group) {
    settings.emplace(prefix + key, value);
  }
}

void fill_gap(const Settings& from, const std::string& from_key, Settings& to, const std::string& to_key) {
  if (const auto entry = from.find(from_key); entry != from.end()) {
    to.emplace(to_key, entry->second);
  }
}

// Where both names are present, the new one wins.
void rename(Settings& settings, const std::string& old_key, const std::string& new_key) {
  fill_gap(settings, old_key, settings, new_key);
  settings.erase(old_key);
}

// The outer settings of a multimodal model describe its wrapper. Only a few of them speak for the text model.
Settings hoist_text_model(Settings outer) {
  Settings text = take_group(outer, "text_config.");
  if (text.empty()) {
    return outer;
  }
  rename(text, "torch_dtype", "dtype");
  for (const char* key :
       {"model_type", "tie_word_embeddings", "bos_token_id", "eos_token_id", "dtype", "torch_dtype"}) {
    fill_gap(outer, key, text, key);
  }
  add_group(text, "quantization_config.", take_group(outer, "quantization_config."));
  return text;
}

void normalise_rope(Settings& settings) {
  // rope_scaling wins, as in transformers: model cards tell people to add it by hand.
  Settings rope = take_group(settings, "rope_scaling.");
  rename(rope, "type", "rope_type");
  rope.merge(take_group(settings, "rope_parameters."));
  rename(rope, "type", "rope_type");
  add_group(settings, "rope_parameters.", rope);
  rename(settings, "rope_theta", "rope_parameters.rope_theta");
  for (const std::string key : {"original_max_position_embeddings", "partial_rotary_factor"}) {
    fill_gap(settings, key, settings, "rope_parameters." + key);
  }
  settings.emplace("rope_parameters.rope_type", "default");
}

void add_modelopt_settings(const std::filesystem::path& path, Settings& settings) {
  if (std::error_code ignored; std::filesystem::exists(path, ignored)) {
    Settings modelopt = read_settings(path);
    add_group(settings, "quantization_config.", take_group(modelopt, "quantization."));
  }
}

void add_generation_defaults(const std::filesystem::path& path, Settings& settings) {
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
    return;
  }
  const Settings generation = read_settings(path);
  for (const std::string key :
       {"temperature", "top_k", "top_p", "min_p", "repetition_penalty", "do_sample", "eos_token_id"}) {
    fill_gap(generation, key, settings, "generation." + key);
  }
}

}  // namespace

Metadata read_json_config(const std::filesystem::path& path) {
  Settings settings = hoist_text_model(read_settings(path));
  rename(settings, "torch_dtype", "dtype");
  rename(settings, "num_local_experts", "num_experts");
  rename(settings, "n_routed_experts", "num_experts");
  normalise_rope(settings);
  if (path.filename() == "config.json") {
    add_generation_defaults(path.parent_path() / "generation_config.json", settings);
    add_modelopt_settings(path.parent_path() / "hf_quant_config.json", settings);
  } else if (!settings.contains("model_type")) {
    fail("{} is not a model's config: it has no model_type. Name the model's folder or its config.json.",
         path.string());
  }

  Metadata config(path.string());
  for (auto& [key, value] : settings) {
    config.set(key, std::move(value));
  }
  return config;
}

}  // namespace sluice
