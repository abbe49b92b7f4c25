// tokenizer_probe MODEL: shows the Python tests what a tokenizer makes of a JSON list of texts on standard input.
// tokenizer_probe MODEL --frames: the same for an encoder's tokenizer, and a list of [limit, text] or [limit, text,
// text].
// tokenizer_probe MODEL --split: the name that a GGUF would give its split patterns.
#include <exception>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/sizes.h"
#include "text/encoder_tokenizer.h"
#include "text/tokenizer.h"
#include "text/tokenizer/readers.h"
#include "text/tokenizer/split_names.h"

namespace sluice {
namespace {

Json describe(const Tokenizer& tokenizer, const std::vector<std::string>& texts) {
  std::vector<Token> start;
  tokenizer.add_start_token(start);
  const std::span<const Token> stops = tokenizer.stop_tokens();
  Json report{{"size", tokenizer.size()},
              {"start", start},
              {"stops", std::vector(stops.begin(), stops.end())},
              {"named", tokenizer.named_tokens()},
              {"prefixes_space", tokenizer.prefixes_space()}};
  for (const std::string& text : texts) {
    const std::vector<Token> tokens = tokenizer.encode(text, ControlTokens::read);
    std::string decoded;
    for (const Token token : tokens) {
      decoded += tokenizer.piece(token);
    }
    report["read"].push_back(tokens);
    report["as_text"].push_back(tokenizer.encode(text, ControlTokens::as_text));
    report["decoded"].push_back(decoded);
  }
  return report;
}

Json describe_frames(const EncoderTokenizer& tokenizer, const Json& cases) {
  Json report{{"size", tokenizer.size()},
              {"pad", tokenizer.pad_token()},
              {"added", {tokenizer.frame_tokens(/*is_pair=*/false), tokenizer.frame_tokens(/*is_pair=*/true)}}};
  for (const Json& one : cases) {
    const auto encode = [&](int i) { return tokenizer.encode(one[i].get<std::string>(), ControlTokens::read); };
    const EncoderInput input =
        one.size() == 2 ? tokenizer.frame(encode(1), one[0]) : tokenizer.frame_pair(encode(1), encode(2), one[0]);
    report["inputs"].push_back(Json::array({input.tokens, input.first_type_tokens}));
  }
  return report;
}

}  // namespace
}  // namespace sluice

int main(int argc, char** argv) try {
  using namespace sluice;
  if (argc != 2 && argc != 3) {
    fail("usage: tokenizer_probe MODEL [--frames | --split] < texts.json");
  }
  const Json texts = parse_json(read_whole_file("-", gib), "standard input");
  const std::string_view flag = argc == 3 ? argv[2] : "";
  const Json report = flag == "--split"    ? Json(name_split(read_tokenizer(argv[1])).value_or(""))
                      : flag == "--frames" ? describe_frames(EncoderTokenizer(argv[1]), texts)
                                           : describe(Tokenizer::open(argv[1]), texts);
  std::puts(format_json(report).c_str());
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
