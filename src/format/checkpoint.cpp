#include "format/checkpoint.h"

#include <algorithm>
#include <limits>
#include <string>
#include <utility>

#include "format/diagnosis.h"
#include "format/gguf_config.h"
#include "format/gguf_parts.h"
#include "format/json_config.h"
#include "format/model_files.h"
#include "format/safetensors.h"
#include "format/tensor_names.h"
#include "format/tensor_table.h"

namespace sluice {
namespace {

// "fp8", "awq" and the like, or empty. These rename tensors and add scales beside them, so a check of each tensor's
// type would miss them. The config alone is not proof: it outlives dequantisation, and may speak of a vision tower.
std::string foreign_quantisation(const Metadata& config, const TensorTable& tensors, const std::string& layers_prefix) {
  const auto setting = config.values().lower_bound("quantization_config.");
  const bool declared = setting != config.values().end() && setting->first.starts_with("quantization_config.");
  if (!declared || std::ranges::none_of(tensors.entries(), [&](const auto& entry) {
        return entry.first.starts_with(layers_prefix) && !tensor_type_of(entry.second.encoding);
      })) {
    return {};
  }
  return printable(config.text("quantization_config.quant_method").value_or("an unnamed method"));
}

StoredMatrix locate(const TensorSlice& slice, const File& file) {
  const Tensor& tensor = *slice.tensor;
  const std::optional<TensorType> type = tensor_type_of(tensor.encoding);
  if (!type) {
    fail(
        "{} stores {} as {}, which Sluice does not support. It supports {}. Use another quantisation of the model, "
        "such as Q4_K_M or Q8_0.",
        file.path().string(), slice.name, tensor.encoding.name, supported_type_names());
  }
  const uint64_t pieces = slice.rows == TensorSlice::Rows::all ? 1 : 2;
  constexpr uint64_t side_limit = std::numeric_limits<int>::max();
  if (tensor.bytes == 0 || tensor.rows > side_limit || tensor.columns > side_limit || tensor.rows % pieces != 0 ||
      (!slice.matrix && tensor.matrices != 1)) {
    refuse_damaged(file, "tensor {} has the shape {} x {} x {}, which does not suit its role", slice.name,
                   tensor.matrices, tensor.rows, tensor.columns);
  }
  const MatrixShape shape{*type, static_cast<int>(tensor.rows / pieces), static_cast<int>(tensor.columns)};
  const uint64_t piece = slice.matrix.value_or(0) * pieces + (slice.rows == TensorSlice::Rows::second_half ? 1 : 0);
  return {shape, tensor.file, tensor.offset + piece * shape.bytes()};
}

}  // namespace

struct Checkpoint::Contents {
  std::optional<StoredMatrix> resolve(const std::optional<TensorSlice>& slice) const {
    if (!quantisation.empty()) {
      fail(
          "{} is quantised with {} (its quantization_config), which Sluice does not support. Use the model's BF16 or "
          "F16 weights, or a GGUF of it such as Q4_K_M.",
          path.string(), quantisation);
    }
    return slice ? std::optional(locate(*slice, tensors.files()[slice->tensor->file])) : std::nullopt;
  }

  Container container = Container::config_only;
  std::filesystem::path path;
  Metadata config;
  Metadata gguf_metadata;
  TensorTable tensors;
  std::optional<TensorNames> names;  // made once `tensors` is full
  std::string quantisation;          // refused only when weights are asked for: the settings are still of use
};

Checkpoint::Checkpoint(const std::filesystem::path& path) : contents_(std::make_unique<Contents>()) {
  const FoundFiles files = find_model_files(path);
  Contents& contents = *contents_;
  contents.container = files.container;
  if (files.container == Container::gguf) {
    GgufModel model = open_gguf(files.weights.front());
    contents.gguf_metadata = std::move(model.metadata);
    contents.tensors = std::move(model.tensors);
    contents.config = config_from_gguf(contents.gguf_metadata, contents.tensors);
    contents.path = contents.tensors.files().front().path();
  } else {
    contents.config = read_json_config(files.config);
    contents.path = files.config.parent_path();
    for (const std::filesystem::path& shard : files.weights) {
      add_safetensors(shard, contents.tensors);
    }
  }
  contents.names.emplace(contents.tensors, files.container,
                         contents.config.flag("tie_word_embeddings").value_or(false));
  contents.quantisation = foreign_quantisation(contents.config, contents.tensors, contents.names->layers_prefix());
}

Checkpoint::Checkpoint(Checkpoint&&) noexcept = default;
Checkpoint& Checkpoint::operator=(Checkpoint&&) noexcept = default;
Checkpoint::~Checkpoint() = default;

Container Checkpoint::container() const { return contents_->container; }
const std::filesystem::path& Checkpoint::path() const { return contents_->path; }
std::span<const File> Checkpoint::files() const { return contents_->tensors.files(); }
const Metadata& Checkpoint::config() const { return contents_->config; }
const Metadata& Checkpoint::gguf_metadata() const { return contents_->gguf_metadata; }

std::optional<StoredMatrix> Checkpoint::matrix(std::string_view name) const {
  return contents_->resolve(contents_->names->matrix(name));
}

std::optional<StoredMatrix> Checkpoint::expert(int layer, int index, ExpertPart part) const {
  return contents_->resolve(contents_->names->expert(layer, index, part));
}

std::optional<StoredMatrix> Checkpoint::native(std::string_view name) const {
  std::optional<TensorSlice> slice = contents_->names->native(name);
  Tensor flat;
  if (slice) {
    flat = *slice->tensor;
    flat.rows *= std::exchange(flat.matrices, 1);
    slice->tensor = &flat;
  }
  return contents_->resolve(slice);
}

void Checkpoint::read(const StoredMatrix& stored, uint64_t offset, std::span<std::byte> out) const {
  files()[stored.file].read(stored.offset + offset, out);
}

}  // namespace sluice
