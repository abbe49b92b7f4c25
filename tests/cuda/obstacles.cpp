// The words for a driver or a card that cannot be used. Only a build with the toolkit has them.
#include <gmock/gmock.h>

#include "cuda/runtime.h"
#include "cuda/survey.h"
#include "support/error_message.h"

namespace sluice::cuda {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

TEST(Obstacles, MissingDriverIsToldApartFromAnOldOne) {
  EXPECT_THAT(driver_obstacle(cudaErrorInsufficientDriver, 0), AllOf(HasSubstr("no driver"), HasSubstr("Install")));
  EXPECT_THAT(driver_obstacle(cudaErrorInsufficientDriver, 11040),
              AllOf(HasSubstr("only up to 11.4"), HasSubstr("Install an NVIDIA driver")));
}

TEST(Obstacles, HiddenGpuAndHalfUpdatedDriverHaveTheirOwnRemedies) {
  EXPECT_THAT(driver_obstacle(cudaErrorNoDevice, 13000), HasSubstr("CUDA_VISIBLE_DEVICES"));
  EXPECT_THAT(driver_obstacle(cudaErrorSystemDriverMismatch, 13000), HasSubstr("restart"));
}

TEST(Obstacles, OnlyCardsBelowEightAreRefused) {
  EXPECT_THAT(card_obstacle({1, "Tesla T4"}, 7, 5), AllOf(HasSubstr("Tesla T4"), HasSubstr("7.5"), HasSubstr("8.0")));
  EXPECT_EQ(card_obstacle({0, "A100"}, 8, 0), "");
  EXPECT_EQ(card_obstacle({0, "RTX 5090"}, 12, 0), "");
}

TEST(Obstacles, FailedCallNamesItsActionAndARemedy) {
  EXPECT_THAT(testing::error_message([] { check(cudaErrorMemoryAllocation, "allocate 3 GiB"); }),
              AllOf(HasSubstr("could not allocate 3 GiB"), HasSubstr("lower --context")));
}

}  // namespace
}  // namespace sluice::cuda
