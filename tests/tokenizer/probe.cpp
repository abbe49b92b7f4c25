// tokenizer_probe MODEL: shows the Python tests what a tokenizer makes of a JSON list of texts on standard input.
#include <exception>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/sizes.h"
#include "text/tokenizer.h"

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

}  // namespace
}  // namespace sluice

int main(int argc, char** argv) try {
  using namespace sluice;
  if (argc != 2) {
    fail("usage: tokenizer_probe MODEL < texts.json");
  }
  const Json texts = parse_json(read_whole_file("-", gib), "standard input");
  std::puts(format_json(describe(Tokenizer::open(argv[1]), texts)).c_str());
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
