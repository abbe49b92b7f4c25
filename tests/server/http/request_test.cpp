// From a request's text to its route and its JSON.
#include <random>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "server/http/json_body.h"
#include "server/http/request_head.h"
#include "server/http/router.h"
#include "support/error_message.h"

namespace sluice::server {
namespace {

using testing::error_message;
using ::testing::HasSubstr;

const Routes routes = {{"GET", "/v1/models/*"},
                       {"GET", "/v1/models/a/*"},
                       {"POST", "/v1/models/a"},
                       {"POST", "/v1/messages"},
                       {"GET", "/health"}};

std::string route_refusal(std::string_view method, std::string_view path) {
  return error_message([&] { find_route(routes, method, path); });
}

std::string body_refusal(const std::string& text) {
  return error_message([&] { parse_json_body(text); });
}

std::string decoded(const std::string& escaped) { return parse_json_body(R"({"a":")" + escaped + "\"}")["a"]; }

TEST(RequestHead, PathAndQueryAreDecodedAfterTheyAreSplit) {
  RequestHead head;
  head.set_target("/a%2Fb+%3F%zz%4?flag&x=1+%26=2&x=3");
  EXPECT_EQ(head.path, "/a/b+?%zz%4");
  EXPECT_EQ(head.query("x"), "1 &=2");
  EXPECT_EQ(head.query("flag"), "");
  EXPECT_EQ(head.query("y"), std::nullopt);
}

TEST(RequestHead, TargetMayBeAWholeUrl) {
  RequestHead head;
  head.set_target("http://localhost:1/health?a");
  EXPECT_EQ(head.path, "/health");
  head.set_target("http://localhost?a=/b");
  EXPECT_EQ(head.path, "/");
}

TEST(Router, ClosestPathWinsWhateverTheOrder) {
  EXPECT_EQ(&find_route(routes, "GET", "/v1/models/b/c"), &routes[0]);
  EXPECT_EQ(&find_route(routes, "HEAD", "/v1/models/a/c"), &routes[1]);
  EXPECT_EQ(&find_route(routes, "POST", "/v1/models/a"), &routes[2]);
}

TEST(Router, RefusalSaysWhatWasLikelyMeant) {
  EXPECT_THAT(route_refusal("POST", "/messages"), HasSubstr("add /v1"));
  EXPECT_THAT(route_refusal("POST", "/v1/v1/messages"), HasSubstr("take /v1 off"));
  EXPECT_THAT(route_refusal("POST", "/v1//messages/"), HasSubstr("It is /v1/messages,"));
  EXPECT_THAT(route_refusal("GET", "/v1/messages"), HasSubstr("Use POST"));
  EXPECT_LT(route_refusal("GET", std::string(9000, 'a')).size(), 200U);
  EXPECT_EQ(allowed_methods(routes, "/health"), "GET, HEAD");
}

TEST(JsonBody, LoneSurrogateBecomesTheReplacementCharacter) {
  EXPECT_EQ(decoded(R"(\ud83d\ude00)"), "😀");
  EXPECT_EQ(decoded(R"(\ude00\ud83d)"), "\uFFFD\uFFFD");
  EXPECT_EQ(decoded(R"(\uD83D\ud83d\ude00\ud83d\n)"), "\uFFFD😀\uFFFD\n");
  EXPECT_EQ(decoded(R"(\\ud83d\ude00)"), "\\ud83d\uFFFD");
}

TEST(JsonBody, OnlyStrictObjectsPass) {
  using namespace std::string_literals;
  EXPECT_EQ(parse_json_body("\xEF\xBB\xBF{}\r\n"), Json::object());
  for (const std::string& text : {""s, "[]"s, R"({"a":NaN})"s, R"({"a":1e999})"s, "{}{}"s, "{}\0x"s, "{\"\xFF\":1}"s,
                                  R"({"a":1,})"s, R"({"a":"\ud8)"s, "{\"\\"s}) {
    EXPECT_THAT(body_refusal(text), HasSubstr("Send")) << text;
  }
}

TEST(JsonBody, RefusalGivesThePlaceAndQuotesNothing) {
  const std::string refusal = body_refusal("{\"a\":\n\"private words\t\"}");
  EXPECT_THAT(refusal, HasSubstr("line 2"));
  EXPECT_THAT(refusal, ::testing::Not(HasSubstr("private")));
}

TEST(JsonBody, KeysOfAnObjectAreLimited) {
  std::string members = R"("":0)";
  for (int key = 1; key < json_key_limit; ++key) {
    members += fmt::format(R"(,"{}":0)", key);
  }
  EXPECT_EQ(parse_json_body('{' + members + '}').size(), size_t{json_key_limit});
  EXPECT_THAT(body_refusal('{' + members + R"(,"a":0})"), HasSubstr("limit of 4096 keys"));
}

// Adds to `census` what it writes. Keys repeat often, and strings hold JSON's own punctuation.
std::string random_json(std::mt19937& random, int depth, JsonCensus& census) {
  const std::array leaves = {"null", "true", "-7", "18446744073709551615", "2.5e-3", R"("[,{")", R"("\\")", R"("\"é")"};
  const uint32_t kind = depth == 0 ? 1 : depth > 3 ? 0 : random() % 3;
  if (kind == 0) {
    std::string leaf = leaves[random() % leaves.size()];
    census.blocks += leaf.starts_with('"') ? 1 : 0;
    return leaf;
  }
  const uint64_t count = random() % 6;
  census.blocks += kind == 1 ? 1 + count : 1;
  census.levels += std::max<uint64_t>(count, 1) * (depth + 1);
  std::string items;
  for (uint64_t left = count; left > 0; --left) {
    items += kind == 1 ? fmt::format(R"("k{}":)", random() % 5) : "";
    items += random_json(random, depth + 1, census) + (left > 1 ? "," : "");
  }
  return kind == 1 ? '{' + items + '}' : '[' + items + ']';
}

TEST(JsonBody, TreeIsTheLibrarysOwnAndItsCensusIsExact) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    JsonCensus census;
    const std::string text = random_json(random, 0, census);
    ASSERT_EQ(format_json(parse_json_body(text)), format_json(Json::parse(text))) << text;
    ASSERT_EQ(take_census(text).blocks, census.blocks) << text;
    ASSERT_EQ(take_census(text).levels, census.levels) << text;
    ASSERT_EQ(take_census(format_json({{"arguments", text}})).blocks, census.blocks + 3) << text;
    ASSERT_EQ(take_census(format_json({{"content", text}})).blocks, 3U) << text;
  }
}

}  // namespace
}  // namespace sluice::server
