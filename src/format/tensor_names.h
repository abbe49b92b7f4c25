// Where each container keeps the tensor that GGUF knows by a given name.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "format/checkpoint.h"
#include "format/tensor_table.h"

namespace sluice {

// One matrix of a tensor's stack, or half of its rows.
struct TensorSlice {
  enum class Rows { all, first_half, second_half, even, odd };

  std::string name;  // as in the file, less any suffix that marks it as codes
  const Tensor* tensor = nullptr;
  std::optional<int> matrix;  // empty where the tensor should be one matrix
  Rows rows = Rows::all;
  bool is_transposed = false;  // its rows are the tensor's columns
};

class TensorNames {
 public:
  // `tensors` must outlive this.
  TensorNames(const TensorTable& tensors, Container container, const Metadata& config);

  std::optional<TensorSlice> matrix(std::string_view gguf_name) const;
  std::optional<TensorSlice> expert(int layer, int index, ExpertPart part) const;
  std::optional<TensorSlice> native(std::string_view name) const;

  // What the names in the text model's layers start with: "blk.", "model.layers.".
  const std::string& layers_prefix() const { return layers_prefix_; }

 private:
  std::optional<TensorSlice> find(std::string name) const;
  std::optional<TensorSlice> find_any(std::initializer_list<std::string_view> modules, std::string_view suffix) const;
  std::optional<TensorSlice> find_head(std::string_view suffix) const;
  std::optional<TensorSlice> find_in_layer(std::string_view layer_and_role, std::string_view suffix) const;
  std::optional<TensorSlice> find_in_encoder(std::string_view role, std::string_view suffix) const;

  const TensorTable* tensors_;
  Container container_;
  bool tied_embeddings_;
  std::optional<std::string_view> encoder_prefix_;  // only where transformers saved a BERT or one of its kin
  std::string model_prefix_;
  std::string layers_prefix_;
  // Qwen keeps its prediction head under "mtp.". It is shown under this, as the layer after the last, where others are.
  std::string prediction_prefix_;
  std::string experts_parent_;  // the module of a layer that holds its experts: "mlp.", "mixer."
  bool transposes_stacks_;
  bool interleaves_gate_and_up_;
};

}  // namespace sluice
