// Any answer in any format is read into valid pieces, and into the same ones however it is cut.

#include <cstdint>
#include <cstdlib>

#include "formats/reading.h"
#include "text/tokenizer/utf8.h"

// The first three bytes choose the formats, the start and the cuts.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace sluice;
  if (size < 3) {
    return 0;
  }
  AnswerShape shape = testing::shape_with(&call_formats()[data[0] % call_formats().size()],
                                          &reasoning_formats()[data[1] % reasoning_formats().size()]);
  shape.start = static_cast<AnswerStart>(data[1] / 16 % 4);
  shape.has_grammar = (data[1] & 64) != 0;
  shape.content_is_json = (data[1] & 128) != 0;
  const std::string_view text(reinterpret_cast<const char*>(data) + 3, size - 3);
  const std::vector<AnswerPiece> pieces = testing::parse_in_steps(shape, text, 0, 1 + data[2] % 8);
  bool in_call = false;
  for (const auto& [kind, piece] : pieces) {
    in_call = kind == AnswerPiece::Kind::call_name || (in_call && kind == AnswerPiece::Kind::call_arguments);
    if (piece.empty() || utf8::valid_prefix_bytes(piece) != piece.size() ||
        (kind == AnswerPiece::Kind::call_arguments && !in_call)) {
      std::abort();
    }
  }
  if (testing::describe(pieces) != testing::describe(testing::parse_in_steps(shape, text, text.size(), 1))) {
    std::abort();
  }
  return 0;
}
