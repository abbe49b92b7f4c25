// A model's files as one view of settings and tensor locations, whichever container they are in.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "base/file.h"
#include "format/metadata.h"
#include "format/stored_matrix.h"

namespace sluice {

enum class Container { gguf, safetensors, config_only };

enum class ExpertPart { gate, up, down };

class Checkpoint {
 public:
  // `path` is a GGUF file (any part of a split one), a Hugging Face folder, a safetensors file in one, or a bare
  // config.json. Every tensor is checked to lie inside its file.
  explicit Checkpoint(const std::filesystem::path& path);
  Checkpoint(Checkpoint&&) noexcept;
  Checkpoint& operator=(Checkpoint&&) noexcept;
  ~Checkpoint();

  Container container() const;
  // The first part of a GGUF, or the folder that holds config.json.
  const std::filesystem::path& path() const;
  std::span<const File> files() const;

  // The text model's settings under the names that transformers uses, whatever the container: "model_type",
  // "hidden_size", "rope_parameters.rope_theta". Sampling defaults are under "generation.". A null is absent.
  const Metadata& config() const;
  // A GGUF's own keys, such as "tokenizer.ggml.tokens". Empty for other containers.
  const Metadata& gguf_metadata() const;

  // By its GGUF name, whatever the container: "token_embd.weight", "blk.3.attn_q.bias". Empty where there is no such
  // tensor; fails where it is of a type that Sluice lacks.
  std::optional<StoredMatrix> matrix(std::string_view name) const;
  // The same for one routed expert, whether experts are saved one by one, stacked, fused or transposed.
  std::optional<StoredMatrix> expert(int layer, int index, ExpertPart part) const;
  // By the container's own name, which for safetensors follows the text model's prefix: "layers.3.mixer.A_log". A stack
  // of matrices is shown as one, with all their rows. A quantised matrix goes by the name that it had before, and
  // integers are shown as floats.
  std::optional<StoredMatrix> native(std::string_view name) const;
  // For a bare config.json: the type that its quantization_config, or else its dtype, implies for a matrix.
  TensorType assumed_type(std::string_view gguf_name, int columns) const;

  // Fills `out` with the matrix's bytes from `offset` on, as rows of whole blocks. Any thread may call it.
  void read(const StoredMatrix& stored, uint64_t offset, std::span<std::byte> out) const;

 private:
  struct Contents;
  std::unique_ptr<Contents> contents_;
};

}  // namespace sluice
