#include "cuda/hardware.h"

#include <fstream>
#include <string>
#include <system_error>

namespace sluice::cuda {
namespace {

std::string first_word(const std::filesystem::path& path) {
  std::string word;
  std::ifstream(path) >> word;
  return word;
}

// NVIDIA also makes bridges and sound devices; class 0x03 is that of display and 3D controllers.
bool is_nvidia_gpu(const std::filesystem::path& pci_device) {
  return first_word(pci_device / "vendor") == "0x10de" && first_word(pci_device / "class").starts_with("0x03");
}

}  // namespace

bool has_nvidia_hardware(const std::filesystem::path& root) {
  std::error_code error;
  // Sandboxes, Jetson boards and WSL show a GPU only through these.
  for (const char* sign : {"dev/nvidiactl", "dev/nvmap", "usr/lib/wsl/lib/libcuda.so.1"}) {
    if (std::filesystem::exists(root / sign, error)) {
      return true;
    }
  }
  std::filesystem::directory_iterator device(root / "sys/bus/pci/devices", error);
  for (; !error && device != std::filesystem::directory_iterator(); device.increment(error)) {
    if (is_nvidia_gpu(device->path())) {
      return true;
    }
  }
  return false;
}

}  // namespace sluice::cuda
