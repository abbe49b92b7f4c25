#include "format/gguf_parts.h"

#include <optional>
#include <utility>

#include "format/diagnosis.h"
#include "format/gguf_header.h"
#include "format/part_name.h"

namespace sluice {
namespace {

struct Part {
  explicit Part(const std::filesystem::path& path) : file(open_model_file(path)), header(read_gguf_header(file)) {}

  // A merged file keeps the key, with a count of 0.
  int64_t count() const { return header.metadata.integer("split.count").value_or(0); }
  int64_t index() const { return header.metadata.integer("split.no").value_or(0); }

  File file;
  GgufHeader header;
};

void add_part(GgufModel& model, Part part) {
  if (model.tensors.files().empty()) {
    model.metadata = std::move(part.header.metadata);
  }
  model.tensors.add_file(std::move(part.file), part.header.data_offset, std::move(part.header.tensors));
}

// Follows links one at a time: a user's model.gguf may lead to a part's name, which in turn leads to a nameless blob.
PartName name_of(const Part& part) {
  std::filesystem::path path = part.file.path();
  std::error_code error;
  while (!error) {
    if (std::optional<PartName> name = PartName::parse(path)) {
      return *name;
    }
    path = path.parent_path() / std::filesystem::read_symlink(path, error);
  }
  fail(
      "{} is one of {} parts of a split GGUF, but its name does not lead to the others. Name the parts "
      "NAME-00001-of-{:05}.gguf and so on.",
      part.file.path().string(), part.count(), part.count());
}

void check_place(const Part& part, int number, int count) {
  if (part.index() != number - 1 || part.count() != count) {
    fail(
        "{} is named as part {} of {}, but its header has split.no {} (from 0) and split.count {}. Restore the parts' "
        "names, or download them again.",
        part.file.path().string(), number, count, part.index(), part.count());
  }
}

}  // namespace

GgufModel open_gguf(const std::filesystem::path& path) {
  GgufModel model;
  PartName name;
  if (Part named(path); named.count() > 1) {
    name = name_of(named);
    check_place(named, name.number, name.count);
  } else {
    add_part(model, std::move(named));
    return model;
  }

  name.require_all();
  for (int number = 1; number <= name.count; ++number) {
    Part part(name.sibling(number));
    check_place(part, number, name.count);
    add_part(model, std::move(part));
  }
  const auto found = static_cast<int64_t>(model.tensors.entries().size());
  if (const int64_t expected = model.metadata.integer("split.tensors.count").value_or(found); expected != found) {
    fail("the parts of {} hold {} tensors, but should hold {}. They are not from one split: download them again.",
         name.sibling(1).string(), found, expected);
  }
  return model;
}

}  // namespace sluice
