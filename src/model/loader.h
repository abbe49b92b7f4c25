// The words that a family is written in: each finds some tensors, checks their shapes, and returns a block's part.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/model.h"
#include "model/settings.h"

namespace sluice {

// What a family assumes where config.json is silent, and how converters write it as GGUF.
struct Conventions {
  float norm_epsilon = 1e-6F;
  float rope_theta = 1e4F;
  int head_size = 0;  // 0 for the width over the heads
  RotaryPairs gguf_pairs = RotaryPairs::halves;
};

class LayerLoader;

// With a bare config.json there is nothing to find, and the tensors are taken to be as the settings imply.
class Loader {
 public:
  Loader(const Checkpoint& checkpoint, const Conventions& conventions, Model& model);

  const Settings& settings() const { return settings_; }
  bool is_gguf() const { return checkpoint_.container() == Container::gguf; }

  Embedding embedding(float scale = 1);
  std::vector<LayerLoader> layers();
  Head head(float scale = 1);
  const Heads& heads() const { return heads_; }
  const Rope& rope() const { return rope_; }
  // In tokens, or 0 for none.
  int window() const {
    return settings_.raw().contains("sliding_window") ? settings_.count("sliding_window", INT32_MAX) : 0;
  }

 private:
  friend LayerLoader;

  Heads read_heads(const Conventions& conventions) const;
  Rope read_rope(const Conventions& conventions);
  bool has(const std::string& name) const { return checkpoint_.matrix(name).has_value(); }
  bool is_bare() const { return checkpoint_.container() == Container::config_only; }
  StoredMatrix checked(const std::optional<StoredMatrix>& found, std::string_view name, int rows, int columns) const;
  Weight add(WeightSource source);
  Weight matrix(const std::string& name, int rows, int columns);
  Weight vector(const std::string& name, int length);
  RmsNorm norm(const std::string& name, int length) { return {vector(name + ".weight", length), norm_epsilon_}; }

  const Checkpoint& checkpoint_;
  Settings settings_;
  Model& model_;
  float norm_epsilon_;
  Heads heads_;
  Rope rope_;
};

enum class NormSpan { head, projection };

class LayerLoader {
 public:
  LayerLoader(Loader& load, int index) : load_(load), index_(index) {}

  int index() const { return index_; }

  // `block` is "attn" or "ffn".
  RmsNorm norm(std::string_view block) const;
  AttentionMatrices attention() const;
  QueryKeyNorms query_key_norms(NormSpan span) const;
  // GGUF has no setting for which layers are dense: only the tensors show it.
  bool stores_mlp() const { return load_.has(name("ffn_up.weight")); }
  MlpMatrices mlp() const;
  Router router(Weighting weighting) const;
  ExpertLayer experts() const;

 private:
  std::string name(std::string_view tensor) const;
  Linear linear(std::string_view tensor, int rows, int columns) const;
  int expert_count() const { return load_.settings_.count("num_experts", expert_limit); }

  Loader& load_;
  int index_;
};

}  // namespace sluice
