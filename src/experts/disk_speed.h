// Times the disk that a model lies on, reading as the expert store would.
#pragma once

#include <span>

#include "base/file.h"

namespace sluice {

// Takes about a quarter of a second, and 8 MiB.
double measure_disk_bytes_per_s(std::span<const File> files);

}  // namespace sluice
