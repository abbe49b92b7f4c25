#include "hub/variants.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>

#include "base/ascii.h"
#include "format/part_name.h"

namespace sluice::hub {
namespace {

constexpr std::string_view gguf_extension = ".GGUF";
constexpr std::string_view dynamic_prefix = "UD-";  // as in UD-Q4_K_XL: part of the tag, but often left out

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool starts_with_quantisation(std::string_view text) {
  constexpr std::array<std::string_view, 7> families{"Q", "IQ", "TQ", "F", "FP", "BF", "MXFP"};
  return std::ranges::any_of(families, [text](std::string_view family) {
    return text.size() > family.size() && text.starts_with(family) && is_digit(text[family.size()]);
  });
}

// The last word that names one: "Q4_K_M" of "QWEN3-30B-A3B-Q4_K_M" and of "Q4_K_M/MODEL". Empty if there is none.
std::string find_quantisation(std::string_view stem) {
  std::string found;
  for (size_t at = 0; at < stem.size(); ++at) {
    const bool starts_word = at == 0 || std::string_view("-._/").find(stem[at - 1]) != std::string_view::npos;
    if (starts_word && starts_with_quantisation(stem.substr(at))) {
      const size_t start = stem.substr(0, at).ends_with(dynamic_prefix) ? at - dynamic_prefix.size() : at;
      at = std::min(stem.find_first_of("-./", at), stem.size());
      found = stem.substr(start, at - start);
    }
  }
  return found;
}

bool is_gguf_model(std::string_view path) {
  const std::string name = upper_case(base_name(path));
  const auto says = [&name](std::string_view word) { return name.find(word) != std::string::npos; };
  return name.ends_with(gguf_extension) && !says("MMPROJ") && !(says("IMATRIX") && find_quantisation(name).empty());
}

std::optional<Variant> find_safetensors(const Listing& files) {
  const RepositoryFile* single = find_file(files, "model.safetensors");
  const RepositoryFile* weights = single != nullptr ? single : find_file(files, shard_index_name);
  if (weights == nullptr || find_file(files, "config.json") == nullptr) {
    return std::nullopt;
  }
  Variant variant{.files = files_without_weights(files)};
  variant.files.push_back(*weights);
  return variant;
}

std::vector<Variant> find_ggufs(const Listing& files) {
  // By path less its ending, then by number of parts: some repositories hold one model both whole and split.
  std::map<std::string, std::map<size_t, Listing>> models;
  for (const RepositoryFile& file : files) {
    if (is_gguf_model(file.path)) {
      const std::optional<PartName> part = PartName::parse(file.path);
      const std::string stem = part ? part->stem : file.path.substr(0, file.path.size() - gguf_extension.size());
      models[stem][part ? part->count : 1].push_back(file);
    }
  }
  std::vector<Variant> variants;
  std::map<std::string, int> uses;
  for (auto& [stem, forms] : models) {
    const auto whole = std::ranges::find_if(forms, [](const auto& form) { return form.first == form.second.size(); });
    Listing& parts = (whole != forms.end() ? whole : forms.begin())->second;
    std::ranges::sort(parts, {}, &RepositoryFile::path);
    variants.push_back({find_quantisation(upper_case(stem)), std::move(parts), whole == forms.end()});
    ++uses[variants.back().tag];
  }
  for (Variant& variant : variants) {
    if (variant.tag.empty() || uses[variant.tag] > 1) {
      variant.tag = variant.files.front().path;
    }
  }
  return variants;
}

// sentence-transformers lists a model's steps, and keeps the later ones in numbered folders: 1_Pooling/config.json.
bool is_module_config(std::string_view path) {
  if (path == "modules.json" || path == "config_sentence_transformers.json" ||
      (path.starts_with("sentence_") && path.ends_with("_config.json"))) {
    return true;
  }
  const size_t name = path.find_first_not_of("0123456789");
  return name > 0 && path.ends_with("/config.json") && path[name] == '_' && std::ranges::count(path, '/') == 1;
}

const RepositoryFile* find_onnx_graph(const Listing& files) {
  for (const char* usual : {"onnx/model.onnx", "model.onnx"}) {
    if (const RepositoryFile* file = find_file(files, usual)) {
      return file;
    }
  }
  const auto is_exact_export = [](const RepositoryFile& file) {
    constexpr std::array lossy{"QUANT", "INT8", "INT4", "FP16", "Q4", "Q8", "BNB4", "_O3", "_O4"};
    const std::string name = upper_case(base_name(file.path));
    return name.ends_with(".ONNX") &&
           std::ranges::none_of(lossy, [&name](const char* word) { return name.find(word) != std::string::npos; });
  };
  return std::ranges::count_if(files, is_exact_export) == 1 ? &*std::ranges::find_if(files, is_exact_export) : nullptr;
}

template <class Predicate>
const Variant* only_match(const std::vector<Variant>& variants, const Predicate& matches) {
  return std::ranges::count_if(variants, matches) == 1 ? &*std::ranges::find_if(variants, matches) : nullptr;
}

}  // namespace

const RepositoryFile* find_tokenizer(const Listing& files) {
  for (const char* name : {"tokenizer.json", "vocab.txt", "tokenizer.model", "tiktoken.model"}) {
    if (const RepositoryFile* file = find_file(files, name)) {
      return file;
    }
  }
  return nullptr;
}

Listing files_without_weights(const Listing& files) {
  Listing found;
  if (const RepositoryFile* tokenizer = find_tokenizer(files)) {
    found.push_back(*tokenizer);
  }
  for (const char* name : {"config.json", "generation_config.json", "hf_quant_config.json", "tokenizer_config.json",
                           "special_tokens_map.json", "chat_template.jinja", "chat_template.json",
                           "additional_chat_templates/default.jinja", "additional_chat_templates/tool_use.jinja"}) {
    if (const RepositoryFile* file = find_file(files, name)) {
      found.push_back(*file);
    }
  }
  std::ranges::copy_if(files, std::back_inserter(found), is_module_config, &RepositoryFile::path);
  return found;
}

Listing onnx_files(const Listing& files) {
  const RepositoryFile* graph = find_onnx_graph(files);
  if (graph == nullptr) {
    return {};
  }
  // Exporters name the files of weights after the graph or, in a folder of its own, after tensors and with no ending.
  const std::string_view folder = std::string_view(graph->path).substr(0, graph->path.rfind('/') + 1);
  const auto holds_weights = [&](std::string_view path) {
    return (path.starts_with(graph->path) && path != graph->path) ||
           (!folder.empty() && path.starts_with(folder) && path.find_first_of("./", folder.size()) == path.npos);
  };
  Listing found{*graph};
  std::ranges::copy_if(files, std::back_inserter(found), holds_weights, &RepositoryFile::path);
  return found;
}

std::vector<Variant> find_variants(const Listing& files) {
  std::vector<Variant> variants = find_ggufs(files);
  if (std::optional<Variant> safetensors = find_safetensors(files)) {
    variants.insert(variants.begin(), *std::move(safetensors));
  }
  if (Listing onnx = onnx_files(files); !onnx.empty()) {
    std::ranges::copy(files_without_weights(files), std::back_inserter(onnx));
    variants.push_back({std::string(onnx_tag), std::move(onnx)});
  }
  return variants;
}

const Variant* match_variant(const std::vector<Variant>& variants, std::string_view tag) {
  if (tag.empty() && !variants.empty() && variants.front().tag.empty()) {
    return &variants.front();
  }
  const std::string wanted = upper_case(tag.empty() ? default_tag : tag);
  const auto is_named_file = [&wanted](const RepositoryFile& file) {
    return upper_case(file.path) == wanted || upper_case(base_name(file.path)) == wanted;
  };
  const auto exactly = [&](const Variant& variant) { return upper_case(variant.tag) == wanted; };
  const auto loosely = [&](const Variant& variant) {
    return variant.is_gguf() &&
           (variant.tag == std::string(dynamic_prefix) + wanted || std::ranges::any_of(variant.files, is_named_file));
  };
  const Variant* exact = only_match(variants, exactly);
  return exact != nullptr ? exact : only_match(variants, loosely);
}

const Variant* match_variant_or_only(const std::vector<Variant>& variants, std::string_view tag) {
  const Variant* only = only_match(variants, [](const Variant& variant) { return !variant.is_onnx(); });
  return tag.empty() && only != nullptr ? only : match_variant(variants, tag);
}

std::string describe_tags(const std::vector<Variant>& variants) {
  std::string tags;
  for (const Variant& variant : variants) {
    tags += (tags.empty() ? "" : ", ") + (variant.tag.empty() ? "safetensors (with no tag)" : variant.tag);
  }
  return tags;
}

}  // namespace sluice::hub
