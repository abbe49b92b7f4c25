// Shows the format layer to the Python tests.
//   format_probe describe MODEL [NAME...]  prints the settings and the named matrices as JSON
//   format_probe weights MODEL NAME...     prints the named matrices as floats, one after another
//   format_probe assume CONFIG NAME...     prints the type that each is assumed to have, with rows of 1024
//   format_probe time MODEL NAME...        prints how fast each packed matrix is assembled, in GB/s
//   format_probe dequantise TYPE           turns the blocks on standard input into floats
//   format_probe narrow F16                turns the floats on standard input into halves
// A NAME is a GGUF name, =NAME for the file's own,
// or LAYER/INDEX/PART for an expert, where PART is 0 (gate), 1 (up) or 2 (down).
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/phases.h"
#include "base/sizes.h"
#include "format/assemble.h"
#include "format/checkpoint.h"
#include "format/dequantise.h"

namespace sluice {
namespace {

Json describe(const Metadata& metadata) {
  Json object = Json::object();
  for (const auto& entry : metadata.values()) {
    std::visit([&](const auto& value) { object[entry.first] = value; }, entry.second);
  }
  return object;
}

std::optional<StoredMatrix> find(const Checkpoint& checkpoint, const std::string& name) {
  int layer = 0;
  int index = 0;
  int part = 0;
  char slash = 0;
  if (std::istringstream(name) >> layer >> slash >> index >> slash >> part) {
    return checkpoint.expert(layer, index, static_cast<ExpertPart>(part));
  }
  return name.starts_with('=') ? checkpoint.native(name.substr(1)) : checkpoint.matrix(name);
}

Json describe(const Checkpoint& checkpoint, std::span<const std::string> names) {
  Json matrices = Json::object();
  for (const std::string& name : names) {
    if (const std::optional<StoredMatrix> matrix = find(checkpoint, name)) {
      matrices[name] = {{"type", layout_of(matrix->shape.type).name},
                        {"shape", {matrix->shape.rows, matrix->shape.columns}},
                        {"file", checkpoint.files()[matrix->file].path().string()},
                        {"offset", matrix->offset},
                        {"bytes", matrix->shape.bytes()}};
    }
  }
  constexpr std::array containers{"gguf", "safetensors", "config_only"};
  return {{"container", containers[static_cast<size_t>(checkpoint.container())]},
          {"path", checkpoint.path().string()},
          {"config", describe(checkpoint.config())},
          {"gguf", describe(checkpoint.gguf_metadata())},
          {"matrices", matrices}};
}

// In two reads that meet inside a row.
void print_weights(const Checkpoint& checkpoint, std::span<const std::string> names) {
  for (const std::string& name : names) {
    const StoredMatrix matrix = find(checkpoint, name).value();
    std::vector<std::byte> bytes(matrix.shape.bytes());
    const size_t cut = bytes.size() / 7 + 1;
    checkpoint.read(matrix, 0, std::span(bytes).first(cut));
    checkpoint.read(matrix, cut, std::span(bytes).subspan(cut));
    std::vector<float> weights(matrix.shape.weights());
    dequantise(matrix.shape.type, bytes.data(), weights);
    std::fwrite(weights.data(), sizeof(float), weights.size(), stdout);
  }
}

using Cells = std::array<std::vector<std::byte>, Packing::roles>;

// A transposed matrix goes in narrow bands, as it does in the expert store.
void assemble_from(const Cells& cells, const StoredMatrix& matrix, std::byte* rows) {
  const MatrixShape& shape = matrix.shape;
  const int band_columns = matrix.packing->is_transposed ? 64 : shape.columns;
  for (int column = 0; column < shape.columns; column += band_columns) {
    const Tile band{0, shape.rows, column, std::min(band_columns, shape.columns - column)};
    TileSources sources{};
    for (int role = 0; role < Packing::roles; ++role) {
      sources[role] = cells[role].data() + matrix.packing->grids[role].offset_of(0, column);
    }
    assemble(*matrix.packing, shape, band, sources, rows);
  }
}

// From memory to memory, on one thread: the best of 20 tries, by the bytes that are written.
void print_speeds(const Checkpoint& checkpoint, std::span<const std::string> names) {
  for (const std::string& name : names) {
    const StoredMatrix matrix = find(checkpoint, name).value();
    if (!matrix.packing) {
      fail("{} is read as it is", name);
    }
    const Tile whole{0, matrix.shape.rows, 0, matrix.shape.columns};
    Cells cells;
    for (int role = 0; role < Packing::roles && matrix.packing->grids[role]; ++role) {
      const ByteRange range = matrix.packing->range_of(role, whole);
      cells[role].resize(range.size());
      checkpoint.files()[start_of(matrix, role).file].read(start_of(matrix, role).offset + range.begin, cells[role]);
    }
    std::vector<std::byte> rows(matrix.shape.bytes());
    double best_s = 1e9;
    for (int trial = 0; trial < 20; ++trial) {
      const double start_s = now_s();
      assemble_from(cells, matrix, rows.data());
      best_s = std::min(best_s, now_s() - start_s);
    }
    std::cout << fmt::format("{} {} {:.1f}\n", name, layout_of(matrix.shape.type).name, rows.size() / best_s / 1e9);
  }
}

void print_assumed_types(const Checkpoint& checkpoint, std::span<const std::string> names) {
  for (const std::string& name : names) {
    std::cout << layout_of(checkpoint.assumed_type(name, 1024)).name << ' ';
  }
}

void dequantise_input(std::string_view type_name) {
  const std::string blocks = read_whole_file("-", gib);
  for (const TypeLayout& layout : type_layouts) {
    if (layout.name == type_name) {
      std::vector<float> weights(blocks.size() / layout.block_bytes * layout.block_weights);
      dequantise(layout.type, reinterpret_cast<const std::byte*>(blocks.data()), weights);
      std::fwrite(weights.data(), sizeof(float), weights.size(), stdout);
    }
  }
}

void narrow_input() {
  for (float value = 0; std::fread(&value, sizeof value, 1, stdin) == 1;) {
    const Half half = float_to_half(value);
    std::fwrite(&half, sizeof half, 1, stdout);
  }
}

void run(std::span<const std::string> arguments) {
  if (arguments.size() < 2) {
    fail("usage: format_probe describe|weights|assume|time MODEL [NAME...] | dequantise TYPE | narrow F16");
  }
  if (arguments[0] == "describe") {
    std::cout << format_json(describe(Checkpoint(arguments[1]), arguments.subspan(2)));
  } else if (arguments[0] == "weights") {
    print_weights(Checkpoint(arguments[1]), arguments.subspan(2));
  } else if (arguments[0] == "time") {
    print_speeds(Checkpoint(arguments[1]), arguments.subspan(2));
  } else if (arguments[0] == "assume") {
    print_assumed_types(Checkpoint(arguments[1]), arguments.subspan(2));
  } else if (arguments[0] == "dequantise") {
    dequantise_input(arguments[1]);
  } else {
    narrow_input();
  }
}

}  // namespace
}  // namespace sluice

int main(int count, char** arguments) {
  try {
    sluice::run(std::vector<std::string>(arguments + 1, arguments + count));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
