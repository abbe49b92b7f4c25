// What this process may use of the machine, and what it does use.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace sluice {

// The memory that could be taken without swapping or passing a container's limit: page cache counts as free.
// `root` is where /proc and /sys are looked for.
uint64_t available_memory_bytes(const std::filesystem::path& root = "/");

// Physical cores in the affinity mask, within the container's quota. Two threads on one core only slow each other.
int usable_cores(const std::filesystem::path& root = "/");

uint64_t resident_bytes();
uint64_t peak_resident_bytes();

std::string processor_name();

}  // namespace sluice
