// Times the disk that a model lies on, reading as the expert store would.
#pragma once

#include <span>
#include <vector>

#include "base/file.h"

namespace sluice {

// Takes about a quarter of a second, and 8 MiB. With `copies` of the files, it is of all their disks together.
double measure_disk_bytes_per_s(std::span<const File> files, std::vector<std::vector<File>> copies = {});

}  // namespace sluice
