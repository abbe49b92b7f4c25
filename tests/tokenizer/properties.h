// Seeded RapidCheck properties inside GoogleTest cases.
#pragma once

#include <sstream>
#include <string>
#include <vector>

#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace sluice::testing {

using Strings = std::vector<std::string>;

// A property holds for 500 inputs, the same ones in every run.
template <class Property>
void check(Property property) {
  std::ostringstream report;
  const rc::detail::TestParams parameters{.seed = 1, .maxSuccess = 500};
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata(), parameters);
  rc::detail::printResultMessage(result, report);
  EXPECT_TRUE(result.template is<rc::detail::SuccessResult>()) << report.str();
}

inline std::string any_mix_of(const Strings& parts) {
  std::string text;
  for (const std::string& part : *rc::gen::container<Strings>(rc::gen::elementOf(parts))) {
    text += part;
  }
  return text;
}

}  // namespace sluice::testing
