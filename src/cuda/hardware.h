// Finds NVIDIA hardware without the driver's help, so that a missing driver can be reported.
#pragma once

#include <filesystem>

namespace sluice::cuda {

// `root` is where /sys and /dev are looked for.
bool has_nvidia_hardware(const std::filesystem::path& root = "/");

}  // namespace sluice::cuda
