#include "base/sizes.h"

#include <random>

#include <gtest/gtest.h>

#include "base/error.h"

namespace sluice {
namespace {

TEST(Sizes, EverySpellingOfAUnitIsAPowerOf1024) {
  for (const char* text : {"4G", "4g", "4GiB", "4gb", "4Gi", "4 GB", "4096M", "4294967296", "4294967296B"}) {
    EXPECT_EQ(parse_size(text), 4 * gib) << text;
  }
  EXPECT_EQ(parse_size("1.5K"), 1536U);
  EXPECT_EQ(parse_size("2T"), 2048 * gib);
}

TEST(Sizes, WhatIsNoSizeIsWrongUsage) {
  for (const char* text : {"", "G", "0", "-1G", "0.1", "4X", "4GG", "1,5G", "1e3", "nan", "inf", "99999999999T"}) {
    EXPECT_THROW(parse_size(text), UsageError) << text;
  }
}

TEST(Sizes, AreShownToThreeFiguresInTheLargestUnit) {
  EXPECT_EQ(format_size(0), "0 B");
  EXPECT_EQ(format_size(1023), "1023 B");
  EXPECT_EQ(format_size(24 * mib), "24 MiB");
  EXPECT_EQ(format_size(1536 * mib), "1.5 GiB");
  EXPECT_EQ(format_size(gib - 1), "1 GiB");
  EXPECT_EQ(format_size(UINT64_MAX), "16 EiB");
}

TEST(Sizes, ShownSizeReadsBackToWithinHalfAPercent) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 2000; ++round) {
    const uint64_t bytes = 1 + (random() >> (15 + round % 49));
    const auto exact = static_cast<double>(bytes);
    ASSERT_NEAR(static_cast<double>(parse_size(format_size(bytes))), exact, exact * 0.005) << bytes;
  }
}

TEST(Sizes, RoundingLeavesAMultipleAlone) {
  EXPECT_EQ(round_up(4096, 4096), 4096);
  EXPECT_EQ(round_up(4097, 4096), 8192);
  EXPECT_EQ(round_down(8191, 4096), 4096);
  EXPECT_EQ(ceil_div(0, 7), 0);
  EXPECT_EQ(ceil_div(8, 7), 2);
}

}  // namespace
}  // namespace sluice
