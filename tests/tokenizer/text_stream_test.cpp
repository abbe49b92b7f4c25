#include "text/text_stream.h"

#include <algorithm>

#include "text/tokenizer/utf8.h"
#include "tokenizer/properties.h"

namespace sluice {
namespace {

using testing::any_mix_of;
using testing::check;
using testing::Strings;

// All that is sent when `bytes` arrive in pieces of random sizes, each of which is checked to be valid.
std::string send_in_pieces(TextStream& stream, std::string_view bytes) {
  std::string sent;
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, *rc::gen::inRange(1, 6));
    const std::string text = stream.push(piece);
    RC_ASSERT(utf8::valid_prefix_bytes(text) == text.size());
    sent += text;
    bytes.remove_prefix(piece.size());
  }
  return sent + stream.finish();
}

TEST(TextStream, CharacterSplitOverTokensIsSentWhole) {
  TextStream stream;
  EXPECT_EQ(stream.push("a\xF0\x9F"), "a");
  EXPECT_EQ(stream.push("\x99"), "");
  EXPECT_EQ(stream.push("\x82!"), "🙂!");
}

// The expected strings are those of Python's bytes.decode(errors="replace").
TEST(TextStream, InvalidBytesAreReplacedAsUnicodeRecommends) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"x\xF1\x80\x80\xE1\x80\xC2y\x80z", "x���y�z"},
      {"\xC0\xAF\xE0\x80\xAF", "�����"},  // overlong
      {"\xED\xA0\x80", "���"},            // a surrogate
      {"\xF4\x90\x80\x80", "����"},       // past U+10FFFF
      {"x\xE2\x82", "x�"},                // cut short at the end
  };
  for (const auto& [bytes, expected] : cases) {
    TextStream stream;
    const std::string sent = stream.push(bytes);
    EXPECT_EQ(sent + stream.finish(), expected);
  }
}

TEST(TextStream, StopStringSplitOverTokensIsNeverSent) {
  TextStream stream({"\nUser:"});
  EXPECT_EQ(stream.push("Hi\nUs"), "Hi");
  EXPECT_FALSE(stream.stopped());
  EXPECT_EQ(stream.push("er: more"), "");
  EXPECT_TRUE(stream.stopped());
  EXPECT_EQ(stream.push("later\xE2"), "");
  EXPECT_EQ(stream.finish(), "");
}

TEST(TextStream, FalseStartIsSentAsSoonAsItFails) {
  TextStream stream({"aab"});
  EXPECT_EQ(stream.push("aaa"), "a");
  EXPECT_EQ(stream.push("ca"), "aac");
  EXPECT_EQ(stream.finish(), "a");
  EXPECT_FALSE(stream.stopped());
}

TEST(TextStream, EmptyAndInvalidStopStringsAreIgnored) {
  TextStream stream({"", "\xA9"});
  EXPECT_EQ(stream.push("é"), "é");
  EXPECT_FALSE(stream.stopped());
}

TEST(TextStream, TextDoesNotDependOnHowBytesAreGrouped) {
  check([] {
    const std::string bytes = any_mix_of({"a", "é", "🙂", "\xF0", "\x9F", "\xE2\x82", "\xAC", "\xFF", "\xED\xA0"});
    TextStream whole({"é🙂�"});
    TextStream pieces({"é🙂�"});
    const std::string sent = whole.push(bytes);
    RC_ASSERT(send_in_pieces(pieces, bytes) == sent + whole.finish());
  });
}

TEST(TextStream, TextEndsWhereTheFirstCompleteStopStringBegins) {
  check([] {
    const Strings letters{"a", "b", "é", "è"};
    const std::string text = any_mix_of(letters);
    Strings stops(*rc::gen::inRange(0, 4));
    std::pair first(std::string::npos, text.size());  // its end, and its beginning
    for (std::string& stop : stops) {
      for (int left = *rc::gen::inRange(1, 7); left > 0; --left) {
        stop += *rc::gen::elementOf(letters);
      }
      if (const size_t begin = text.find(stop); begin != std::string::npos) {
        first = std::min(first, {begin + stop.size(), begin});
      }
    }
    TextStream stream(stops);
    RC_ASSERT(send_in_pieces(stream, text) == text.substr(0, first.second));
    RC_ASSERT(stream.stopped() == (first.first != std::string::npos));
  });
}

}  // namespace
}  // namespace sluice
