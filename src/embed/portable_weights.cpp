#include "embed/portable_weights.h"

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "format/checkpoint.h"
#include "format/dequantise.h"

namespace sluice::embed {
namespace {

constexpr int64_t side_limit = 1 << 20;
constexpr uint64_t cache_line_bytes = 64;

BertShape read_shape(const Metadata& config) {
  const auto extent = [&](std::string_view key) {
    const int64_t value = config.integer(key).value_or(0);
    if (value < 1 || value > side_limit) {
      fail("{} needs a {} from 1 to {}. Correct it, or download it again.", config.source(), key, side_limit);
    }
    return static_cast<int>(value);
  };
  const BertShape shape{.layers = extent("num_hidden_layers"),
                        .width = extent("hidden_size"),
                        .heads = extent("num_attention_heads"),
                        .inner = extent("intermediate_size"),
                        .epsilon = static_cast<float>(config.number("layer_norm_eps").value_or(1e-12))};
  if (shape.width % shape.heads != 0) {
    fail("{} has a hidden_size of {}, which {} heads cannot share. Correct it, or download it again.", config.source(),
         shape.width, shape.heads);
  }
  return shape;
}

// Places tensors one after another in `memory`, which is zeroed. With no memory it only checks and counts them.
class Placer {
 public:
  Placer(const Checkpoint& checkpoint, int panel_rows, std::byte* memory)
      : checkpoint_(checkpoint), panel_rows_(panel_rows), memory_(memory) {}

  uint64_t bytes() const { return bytes_; }

  Table table(const std::string& name, int least_rows, int columns) {
    const StoredMatrix matrix = find(name + ".weight", least_rows, columns, Rows::at_least);
    std::byte* rows = take(matrix.shape.bytes());
    if (rows != nullptr) {
      checkpoint_.read(matrix, 0, {rows, matrix.shape.bytes()});
    }
    return {matrix.shape, rows};
  }

  LayerNorm norm(const std::string& name, int width) {
    return {vector(name + ".weight", width), vector(name + ".bias", width)};
  }

  // The matrices of these names, each of `rows`, stacked into one.
  Linear linear(std::initializer_list<std::string> names, int rows, int depth) {
    const int all_rows = rows * static_cast<int>(names.size());
    float* panels = take_floats(round_up<uint64_t>(all_rows, panel_rows_) * (1 + depth));
    int first_row = 0;
    for (const std::string& name : names) {
      const StoredMatrix weight = find(name + ".weight", rows, depth);
      const StoredMatrix bias = find(name + ".bias", 1, rows);
      if (panels != nullptr) {
        pack(weight, bias, first_row, panels);
      }
      first_row += rows;
    }
    return {panels, all_rows, depth};
  }

  bool has(const std::string& name) const { return checkpoint_.matrix(name + ".weight").has_value(); }

 private:
  enum class Rows { exactly, at_least };

  StoredMatrix find(const std::string& name, int rows, int columns, Rows rule = Rows::exactly) const {
    const std::optional<StoredMatrix> matrix = checkpoint_.matrix(name);
    if (!matrix) {
      fail("{} lacks a tensor that its settings call for: {}, by its GGUF name. Download or convert it again.",
           checkpoint_.path().string(), name);
    }
    const MatrixShape& shape = matrix->shape;
    if (shape.columns != columns || (rule == Rows::exactly ? shape.rows != rows : shape.rows < rows)) {
      fail("{} has {} as {} x {}, but its settings call for {} x {}. Download or convert it again.",
           checkpoint_.path().string(), name, shape.rows, shape.columns, rows, columns);
    }
    return *matrix;
  }

  std::byte* take(uint64_t bytes) {
    const uint64_t offset = std::exchange(bytes_, bytes_ + round_up(bytes, cache_line_bytes));
    return memory_ == nullptr ? nullptr : memory_ + offset;
  }

  float* take_floats(uint64_t count) { return reinterpret_cast<float*>(take(count * sizeof(float))); }

  // Whole rows, from `first_row` on.
  void read(const StoredMatrix& matrix, int first_row, std::span<float> out) {
    stored_.resize(out.size() / matrix.shape.columns * matrix.shape.row_bytes());
    checkpoint_.read(matrix, first_row * matrix.shape.row_bytes(), stored_);
    dequantise(matrix.shape.type, stored_.data(), out);
  }

  const float* vector(const std::string& name, int width) {
    const StoredMatrix matrix = find(name, 1, width);
    float* values = take_floats(width);
    if (values != nullptr) {
      read(matrix, 0, std::span(values, width));
    }
    return values;
  }

  void pack(const StoredMatrix& weight, const StoredMatrix& bias, int first_row, float* panels) {
    const size_t depth = weight.shape.columns;
    std::vector<float> biases(weight.shape.rows);
    std::vector<float> values(depth);
    read(bias, 0, biases);
    for (int row = 0; row < weight.shape.rows; ++row) {
      read(weight, row, values);
      const int place = first_row + row;
      float* out = panels + round_down(place, panel_rows_) * (1 + depth) + place % panel_rows_;
      out[0] = biases[row];
      for (size_t k = 0; k < depth; ++k) {
        out[(1 + k) * panel_rows_] = values[k];
      }
    }
  }

  const Checkpoint& checkpoint_;
  int panel_rows_;
  std::byte* memory_;
  uint64_t bytes_ = 0;
  std::vector<std::byte> stored_;
};

BertLayer place_layer(Placer& place, const BertShape& shape, int layer) {
  const auto named = [layer](std::string_view role) { return fmt::format("blk.{}.{}", layer, role); };
  const int width = shape.width;
  return {.qkv = place.has(named("attn_qkv"))
                     ? place.linear({named("attn_qkv")}, 3 * width, width)
                     : place.linear({named("attn_q"), named("attn_k"), named("attn_v")}, width, width),
          .attention_output = place.linear({named("attn_output")}, width, width),
          .attention_norm = place.norm(named("attn_output_norm"), width),
          .up = place.linear({named("ffn_up")}, shape.inner, width),
          .down = place.linear({named("ffn_down")}, width, shape.inner),
          .output_norm = place.norm(named("layer_output_norm"), width)};
}

BertWeights place_bert(const EncoderModel& model, const Checkpoint& checkpoint, int panel_rows, Pages memory) {
  Placer place(checkpoint, panel_rows, memory.data());
  BertWeights bert{.shape = read_shape(checkpoint.config()), .memory = std::move(memory)};
  const int width = bert.shape.width;
  bert.tokens = place.table("token_embd", model.vocabulary, width);
  // A DistilBERT, which a GGUF calls a BERT, has none.
  if (checkpoint.container() != Container::gguf || place.has("token_types")) {
    bert.types = place.table("token_types", 1, width);
  }
  bert.positions = place.table("position_embd", model.first_position + model.positions, width);
  bert.embedding_norm = place.norm("token_embd_norm", width);
  for (int layer = 0; layer < bert.shape.layers; ++layer) {
    bert.layers.push_back(place_layer(place, bert.shape, layer));
  }
  if (model.task == Task::rank) {
    bert.pooler = place.linear({"cls"}, width, width);
    bert.classifier = place.linear({"cls.output"}, 1, width);
  }
  bert.bytes = place.bytes();
  return bert;
}

Checkpoint open_checkpoint(const EncoderModel& model) {
  if (!model.portable_obstacle.empty()) {
    throw Error(model.portable_obstacle);
  }
  return Checkpoint(model.weights);
}

}  // namespace

void Table::look_up(int row, std::span<float> out) const {
  dequantise(shape.type, rows + row * shape.row_bytes(), out);
}

BertWeights measure_bert(const EncoderModel& model, int panel_rows) {
  return place_bert(model, open_checkpoint(model), panel_rows, {});
}

BertWeights load_bert(const EncoderModel& model, int panel_rows) {
  const Checkpoint checkpoint = open_checkpoint(model);
  return place_bert(model, checkpoint, panel_rows, Pages(place_bert(model, checkpoint, panel_rows, {}).bytes));
}

}  // namespace sluice::embed
