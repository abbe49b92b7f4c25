// qemu-user has no io_uring, so the emulated engine takes the fallback that any such system would.
#include "experts/reader.h"

namespace sluice {

std::unique_ptr<Reader> open_uring_reader(std::vector<File>& /*files*/) { return nullptr; }

}  // namespace sluice
