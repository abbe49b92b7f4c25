// Copies of a model's files on other disks, and the proof that they hold the same bytes.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/file.h"

namespace sluice {

// For each path, the counterparts of `files`. A path is the copy of a model's only file, or else a folder, or any file
// in a folder, that has files of the same names. Fails where sizes or a few samples differ.
std::vector<std::vector<File>> open_copies(std::span<const File> files, std::span<const std::string> paths);

// Fails unless every byte is the same. That reads both, so a mark in the cache folder spares the next run from it, for
// as long as neither file is touched.
void compare_copy(std::span<const File> files, std::span<const File> copy);

}  // namespace sluice
