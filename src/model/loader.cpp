#include "model/loader.h"

#include <algorithm>

#include "base/error.h"
#include "model/placed_weights.h"
#include "model/rotary_scaling.h"

namespace sluice {
namespace {

constexpr int width_limit = 1 << 17;
constexpr int head_limit = 512;
constexpr int layer_limit = 512;
constexpr int vocabulary_limit = 1 << 22;
// Past this, float32 no longer tells neighbouring positions apart.
constexpr int context_limit = 1 << 24;

}  // namespace

Loader::Loader(const Checkpoint& checkpoint, const Conventions& conventions, Model& model)
    : checkpoint_(checkpoint),
      settings_(checkpoint.config()),
      model_(model),
      norm_epsilon_(settings_.factor("rms_norm_eps", conventions.norm_epsilon)) {
  model.width = settings_.width("hidden_size", width_limit);
  model.vocabulary = settings_.count("vocab_size", vocabulary_limit);
  model.context = settings_.count("max_position_embeddings", INT32_MAX);
  if (const std::string_view activation = settings_.raw().text("hidden_act").value_or("silu");
      activation != "silu" && activation != "swish") {
    settings_.refuse(fmt::format("the activation '{}'", activation));
  }
  heads_ = read_heads(conventions);
  rope_ = read_rope(conventions);
  model.context = std::min(model.context, context_limit);
}

Heads Loader::read_heads(const Conventions& conventions) const {
  Heads heads{.query = settings_.count("num_attention_heads", head_limit)};
  heads.key_value = settings_.count("num_key_value_heads", heads.query, heads.query);
  const bool own_size = conventions.head_size > 0 && !is_gguf();
  heads.size =
      settings_.width("head_dim", head_size_limit, own_size ? conventions.head_size : model_.width / heads.query);
  if (heads.query % heads.key_value != 0) {
    settings_.refuse(fmt::format("{} query heads over {} key-value heads", heads.query, heads.key_value));
  }
  return heads;
}

Rope Loader::read_rope(const Conventions& conventions) {
  // transformers turns whole heads in these families, whatever config.json says.
  const int width = is_gguf() ? settings_.width("rotary_dim", heads_.size, heads_.size) : heads_.size;
  RotaryScaling scaling = rotary_scaling(settings_, width, conventions.rope_theta);
  model_.context = std::max(model_.context, scaling.stretched_context);
  // GGUF has no settings for Llama 3's scaling: it stores a divisor for each frequency.
  if (const std::string name = "rope_freqs.weight"; has(name)) {
    const std::vector<float> divisors = read_floats(checkpoint_, checked(checkpoint_.matrix(name), name, 1, width / 2));
    std::ranges::transform(scaling.frequencies, divisors, scaling.frequencies.begin(), std::divides());
  }
  return {add({{.shape = {TensorType::f32, 1, width / 2}}, true, std::move(scaling.frequencies)}),
          is_gguf() ? conventions.gguf_pairs : RotaryPairs::halves, scaling.magnitude};
}

StoredMatrix Loader::checked(const std::optional<StoredMatrix>& found, std::string_view name, int rows,
                             int columns) const {
  if (is_bare()) {
    return {.shape = {settings_.raw().text("dtype") == "float32" ? TensorType::f32 : TensorType::bf16, rows, columns}};
  }
  if (!found) {
    fail("{} has no tensor for {}, which a {} model with its settings needs. Check that its files belong together.",
         checkpoint_.path().string(), name, model_.architecture);
  }
  if (found->shape.rows != rows || found->shape.columns != columns) {
    fail("{} holds {} as {} by {}, but its settings imply {} by {}. Check that its files belong together.",
         checkpoint_.path().string(), name, found->shape.rows, found->shape.columns, rows, columns);
  }
  return *found;
}

Weight Loader::add(WeightSource source) {
  model_.weights.push_back(std::move(source));
  return {static_cast<int>(model_.weights.size()) - 1};
}

Weight Loader::matrix(const std::string& name, int rows, int columns) {
  return add({checked(checkpoint_.matrix(name), name, rows, columns)});
}

Weight Loader::vector(const std::string& name, int length) {
  return add({checked(checkpoint_.matrix(name), name, 1, length), true});
}

Embedding Loader::embedding(float scale) {
  return {matrix("token_embd.weight", model_.vocabulary, model_.width), scale};
}

std::vector<LayerLoader> Loader::layers() {
  const int count = settings_.count("num_hidden_layers", layer_limit);
  if (has(fmt::format("blk.{}.attn_norm.weight", count))) {
    fail("{} gives {} layers, but the weights have more. Check that the files belong together.",
         settings_.raw().source(), count);
  }
  std::vector<LayerLoader> layers;
  layers.reserve(count);
  for (int index = 0; index < count; ++index) {
    layers.emplace_back(*this, index);
  }
  return layers;
}

Head Loader::head(float scale) {
  const bool tied = settings_.flag("tie_word_embeddings");
  return {norm("output_norm", model_.width),
          tied ? model_.embedding.table : matrix("output.weight", model_.vocabulary, model_.width), scale};
}

std::string LayerLoader::name(std::string_view tensor) const { return fmt::format("blk.{}.{}", index_, tensor); }

RmsNorm LayerLoader::norm(std::string_view block) const {
  return load_.norm(name(block) + "_norm", load_.model_.width);
}

Linear LayerLoader::linear(std::string_view tensor, int rows, int columns) const {
  const std::string bias = name(tensor) + ".bias";
  return {load_.matrix(name(tensor) + ".weight", rows, columns),
          load_.has(bias) || load_.settings_.flag("attention_bias") ? load_.vector(bias, rows) : Weight{}};
}

AttentionMatrices LayerLoader::attention() const {
  const Heads& heads = load_.heads_;
  const int width = load_.model_.width;
  return {linear("attn_q", heads.query * heads.size, width), linear("attn_k", heads.key_value * heads.size, width),
          linear("attn_v", heads.key_value * heads.size, width),
          linear("attn_output", width, heads.query * heads.size)};
}

QueryKeyNorms LayerLoader::query_key_norms(NormSpan span) const {
  const Heads& heads = load_.heads_;
  return {load_.norm(name("attn_q_norm"), heads.size * (span == NormSpan::head ? 1 : heads.query)),
          load_.norm(name("attn_k_norm"), heads.size * (span == NormSpan::head ? 1 : heads.key_value))};
}

MlpMatrices LayerLoader::mlp() const {
  if (load_.has(name("ffn_up.bias"))) {
    load_.settings_.refuse("biases in its feed-forward layers");
  }
  const int hidden = load_.settings_.width("intermediate_size", width_limit);
  const int width = load_.model_.width;
  return {load_.matrix(name("ffn_gate.weight"), hidden, width), load_.matrix(name("ffn_up.weight"), hidden, width),
          load_.matrix(name("ffn_down.weight"), width, hidden), hidden};
}

Router LayerLoader::router(Weighting weighting) const {
  return {load_.matrix(name("ffn_gate_inp.weight"), expert_count(), load_.model_.width),
          load_.settings_.count("num_experts_per_tok", std::min(expert_count(), chosen_expert_limit)), weighting};
}

ExpertLayer LayerLoader::experts() const {
  const Settings& settings = load_.settings_;
  if (settings.raw().integer("shared_intermediate_size").value_or(0) != 0) {
    settings.refuse("a shared expert");
  }
  const bool own_width = settings.raw().contains("moe_intermediate_size");
  const int hidden = settings.width(own_width ? "moe_intermediate_size" : "intermediate_size", width_limit);
  const int width = load_.model_.width;
  std::vector<StoredExpert>& layer = load_.model_.experts.emplace_back();
  for (int index = 0; index < expert_count(); ++index) {
    const std::string what = fmt::format("expert {} of layer {}", index, index_);
    const auto part = [&](ExpertPart which, int rows, int columns) {
      return load_.checked(load_.checkpoint_.expert(index_, index, which), what, rows, columns);
    };
    layer.push_back({part(ExpertPart::gate, hidden, width), part(ExpertPart::up, hidden, width),
                     part(ExpertPart::down, width, hidden)});
    if (!std::ranges::equal(layer.back(), layer.front(), {}, &StoredMatrix::shape, &StoredMatrix::shape)) {
      settings.refuse("experts of different types in one layer");
    }
  }
  const StoredExpert& first = layer.front();
  return {static_cast<int>(load_.model_.experts.size()) - 1, expert_count(), first[0].shape, first[1].shape,
          first[2].shape};
}

}  // namespace sluice
