#include "format/checkpoint.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/error.h"
#include "format/assemble.h"
#include "format/gguf_config.h"
#include "format/gguf_parts.h"
#include "format/json_config.h"
#include "format/locate.h"
#include "format/model_files.h"
#include "format/quantisation.h"
#include "format/safetensors.h"
#include "format/tensor_names.h"
#include "format/tensor_table.h"

namespace sluice {
namespace {

// Methods that Sluice lacks rename tensors, so a check of each tensor's type would miss them. The config alone is not
// proof: it outlives dequantisation, and may speak of a vision tower.
bool has_quantised_layers(const TensorTable& tensors, const std::string& layers_prefix) {
  return std::ranges::any_of(tensors.entries(), [&](const auto& entry) {
    return entry.first.starts_with(layers_prefix) && !tensor_type_of(entry.second.encoding);
  });
}

}  // namespace

struct Checkpoint::Contents {
  std::optional<StoredMatrix> resolve(const std::optional<TensorSlice>& slice) const {
    if (is_refused) {
      fail(
          "{} is quantised with {} (its quantization_config), which Sluice does not support. Use the model's BF16, FP8 "
          "or NVFP4 weights, or a GGUF of it such as Q4_K_M.",
          path.string(), quantisation.unsupported);
    }
    return slice ? std::optional(locator.locate(*slice)) : std::nullopt;
  }

  Container container = Container::config_only;
  std::filesystem::path path;
  Metadata config;
  Metadata gguf_metadata;
  TensorTable tensors;
  std::optional<TensorNames> names;  // made once `tensors` is full
  Quantisation quantisation;
  bool is_refused = false;  // but only when weights are asked for: the settings are still of use
  Locator locator{tensors, quantisation};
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
  contents.names.emplace(contents.tensors, files.container, contents.config);
  contents.quantisation = read_quantisation(contents.config);
  contents.is_refused = !contents.quantisation.unsupported.empty() &&
                        has_quantised_layers(contents.tensors, contents.names->layers_prefix());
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
  if (slice && tensor_type_of(slice->tensor->encoding)) {
    flat = *slice->tensor;
    flat.rows *= std::exchange(flat.matrices, 1);
    slice->tensor = &flat;
  }
  return contents_->resolve(slice);
}

TensorType Checkpoint::assumed_type(std::string_view gguf_name, int columns) const {
  return sluice::assumed_type(config(), gguf_name, columns);
}

void Checkpoint::read(const StoredMatrix& stored, uint64_t offset, std::span<std::byte> out) const {
  if (stored.packing) {
    read_assembled(files(), stored, offset, out);
  } else {
    files()[stored.file].read(stored.offset + offset, out);
  }
}

}  // namespace sluice
