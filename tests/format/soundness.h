// What must hold for any bytes at all: they are refused with an Error, or every matrix lies inside its file.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "format/checkpoint.h"
#include "format/packing.h"
#include "support/temporary_folder.h"

namespace sluice::testing {

// Writes a new file in place of an old one. Truncating the old one would make ext4 wait for the disk each time.
inline std::filesystem::path replace_file(const TemporaryFolder& folder, const char* name, std::string_view bytes) {
  std::filesystem::remove(folder.path() / name);
  return folder.write(name, bytes);
}

// It is read too, for the sanitizers to watch.
inline bool grids_lie_inside(const Checkpoint& checkpoint, const StoredMatrix& matrix) {
  for (int role = 0; role < Packing::roles && matrix.packing->grids[role]; ++role) {
    const GridStart start = start_of(matrix, role);
    const ByteRange range = matrix.packing->range_of(role, {0, matrix.shape.rows, 0, matrix.shape.columns});
    if (start.offset + range.end > checkpoint.files()[start.file].size_bytes()) {
      return false;
    }
  }
  std::vector<std::byte> bytes(matrix.shape.bytes());
  checkpoint.read(matrix, 0, bytes);
  return true;
}

inline bool lies_inside(const Checkpoint& checkpoint, const std::optional<StoredMatrix>& matrix) {
  if (!matrix) {
    return true;
  }
  const MatrixShape& shape = matrix->shape;
  const uint64_t size_bytes = checkpoint.files()[matrix->file].size_bytes();
  return shape.rows > 0 && shape.columns > 0 && shape.columns % layout_of(shape.type).block_weights == 0 &&
         (matrix->packing ? grids_lie_inside(checkpoint, *matrix)
                          : matrix->offset <= size_bytes && shape.bytes() <= size_bytes - matrix->offset);
}

inline bool is_refused_or_sound(const std::filesystem::path& path) {
  bool sound = true;
  try {
    const Checkpoint checkpoint(path);
    for (const char* name : {"token_embd.weight", "output.weight", "output_norm.weight", "blk.0.attn_q.weight"}) {
      sound &= lies_inside(checkpoint, checkpoint.matrix(name));
    }
    for (const int index : {0, 1, 2, 1000}) {
      for (const ExpertPart part : {ExpertPart::gate, ExpertPart::up, ExpertPart::down}) {
        sound &= lies_inside(checkpoint, checkpoint.expert(0, index, part));
      }
    }
    return sound;
  } catch (const Error&) {
    return sound;
  }
}

}  // namespace sluice::testing
