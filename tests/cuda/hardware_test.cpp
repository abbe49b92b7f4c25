#include "cuda/hardware.h"

#include <string>

#include <gmock/gmock.h>

#include "cuda/cuda_backend.h"
#include "support/error_message.h"
#include "support/temporary_folder.h"

namespace sluice::cuda {
namespace {

void add_pci_device(const testing::TemporaryFolder& root, const std::string& address, const char* vendor,
                    const char* kind) {
  root.write("sys/bus/pci/devices/" + address + "/vendor", vendor);
  root.write("sys/bus/pci/devices/" + address + "/class", kind);
}

TEST(Hardware, OnlyAnNvidiaDisplayControllerCounts) {
  const testing::TemporaryFolder root;
  EXPECT_FALSE(has_nvidia_hardware(root.path()));
  add_pci_device(root, "0000:00:02.0", "0x8086\n", "0x030000\n");
  add_pci_device(root, "0000:01:00.1", "0x10de\n", "0x040300\n");
  EXPECT_FALSE(has_nvidia_hardware(root.path()));
  add_pci_device(root, "0000:01:00.0", "0x10de\n", "0x030200\n");
  EXPECT_TRUE(has_nvidia_hardware(root.path()));
}

TEST(Hardware, SandboxWithNoPciBusShowsItsGpuAsADeviceFile) {
  const testing::TemporaryFolder root;
  root.write("dev/nvidiactl", "");
  EXPECT_TRUE(has_nvidia_hardware(root.path()));
}

TEST(Hardware, SurveyAccountsForExactlyTheHardwareThatIsThere) {
  const GpuSurvey survey = survey_gpus();
  EXPECT_EQ(!survey.usable.empty() || !survey.obstacle.empty(), has_nvidia_hardware());
}

TEST(Hardware, OpeningAGpuThatIsNotThereNamesARemedy) {
  EXPECT_THAT(testing::error_message([] { open_backend(999, std::nullopt); }),
              ::testing::ContainsRegex("--device|Install|Check|restart"));
}

}  // namespace
}  // namespace sluice::cuda
