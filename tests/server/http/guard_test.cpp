#include "server/http/guard.h"

#include <gmock/gmock.h>

#include "support/error_message.h"

namespace sluice::server {
namespace {

using ::testing::Contains;
using testing::error_message;
using ::testing::HasSubstr;
using ::testing::Key;
using ::testing::Not;
using ::testing::Pair;

constexpr std::string_view passes = "(no error)";

std::string host_verdict(const ListenerOptions& options, const std::string& host) {
  return error_message([&] { Guard(options).check_host({.headers = {{"host", host}}}); });
}

std::string origin_verdict(const ListenerOptions& options, const std::string& origin) {
  return error_message(
      [&] { Guard(options).check_origin({.headers = {{"host", "localhost:80"}, {"origin", origin}}}); });
}

std::string key_verdict(const Headers& headers) {
  return error_message([&] { Guard({.api_key = "secret"}).check_key({.headers = headers}); });
}

TEST(Guard, AddressesAndLocalhostNeedNoLeave) {
  for (const char* host : {"127.0.0.1", "192.0.2.7:8080", "[::1]", "[2001:db8::1]:80", "localhost", "LocalHost.:1"}) {
    EXPECT_EQ(host_verdict({}, host), passes) << host;
  }
}

TEST(Guard, NamesThatLookLikeThoseAreRefused) {
  for (const char* host : {"", "a.test", "localhost.a.test", "127.0.0.1.a.test", "localhost:80@a.test", "[a.test]"}) {
    EXPECT_THAT(host_verdict({}, host), HasSubstr("--allow-host")) << host;
  }
}

TEST(Guard, NameIsLetInByItsFlagByAStarOrByBeingTheOneListenedOn) {
  EXPECT_EQ(host_verdict({.allowed_hosts = {"GPU.test:1"}}, "gpu.test:8080"), passes);
  EXPECT_NE(host_verdict({.allowed_hosts = {"gpu.test"}}, "a.gpu.test"), passes);
  EXPECT_EQ(host_verdict({.allowed_hosts = {"*"}}, "gpu.test"), passes);
  EXPECT_EQ(host_verdict({.host = "gpu.test"}, "gpu.test"), passes);
}

TEST(Guard, RemedyQuotesOnlyWhatIsHarmlessInAShell) {
  EXPECT_THAT(host_verdict({}, "gpu.test:8080"), ::testing::EndsWith("--allow-host gpu.test"));
  EXPECT_THAT(host_verdict({}, "a;b"), ::testing::EndsWith("--allow-host NAME"));
  EXPECT_THAT(origin_verdict({}, "http://$(a)"), ::testing::EndsWith("--allow-origin ORIGIN"));
}

TEST(Guard, OwnOriginHasTheSameHostAndPort) {
  EXPECT_EQ(origin_verdict({}, "http://localhost"), passes);
  for (const char* origin :
       {"http://localhost:3000", "http://127.0.0.1", "http://localhost.a.test", "app://localhost"}) {
    EXPECT_THAT(origin_verdict({}, origin), HasSubstr("--allow-origin")) << origin;
  }
}

TEST(Guard, OriginIsLetInHoweverItsFlagIsSpeltButNullNever) {
  EXPECT_EQ(origin_verdict({.allowed_origins = {"https://Chat.test:443/"}}, "https://chat.test"), passes);
  EXPECT_NE(origin_verdict({.allowed_origins = {"https://chat.test"}}, "http://chat.test"), passes);
  EXPECT_EQ(origin_verdict({.allowed_origins = {"*"}}, "app://notes"), passes);
  EXPECT_NE(origin_verdict({.allowed_origins = {"*"}}, "null"), passes);
}

TEST(Guard, CorsHeadersHoldTheFlagsTextAndNotTheRequests) {
  const RequestHead head{.headers = {{"origin", "http://CHAT.test"}}};
  const std::string name = "Access-Control-Allow-Origin";
  EXPECT_THAT(Guard({.allowed_origins = {"*"}}).cors_headers(head), Contains(Pair(name, "*")));
  EXPECT_THAT(Guard({.allowed_origins = {"http://chat.test"}}).cors_headers(head),
              Contains(Pair(name, "http://chat.test")));
  EXPECT_THAT(Guard({.allowed_origins = {"http://a.test"}}).cors_headers(head), Not(Contains(Key(name))));
}

TEST(Guard, KeyMayBeInEitherHeader) {
  EXPECT_EQ(key_verdict({{"authorization", "bearer  secret"}}), passes);
  EXPECT_EQ(key_verdict({{"authorization", "Bearer none"}, {"x-api-key", "secret"}}), passes);
  EXPECT_THAT(key_verdict({}), HasSubstr("missing"));
  EXPECT_THAT(key_verdict({{"authorization", "Basic secret"}}), HasSubstr("missing"));
}

TEST(Guard, KeyMustMatchInFull) {
  using namespace std::string_literals;
  for (const std::string& key : {"secre"s, "secrets"s, "Secret"s, "secreT"s, "secret\0"s, std::string(20'000, 's')}) {
    EXPECT_THAT(key_verdict({{"x-api-key", key}}), HasSubstr("wrong"));
  }
}

TEST(Guard, SettingThatNothingCouldMatchIsRefusedAtTheStart) {
  EXPECT_THROW(Guard({.api_key = ""}), UsageError);
  EXPECT_THROW(Guard({.api_key = "key\n"}), UsageError);
  EXPECT_THROW(Guard({.allowed_hosts = {"http://gpu.test"}}), UsageError);
  for (const char* origin : {"chat.test", "null", "http://chat.test/page", "http://*.test", "http://a\r\nb"}) {
    EXPECT_THROW(Guard({.allowed_origins = {origin}}), UsageError) << origin;
  }
}

}  // namespace
}  // namespace sluice::server
