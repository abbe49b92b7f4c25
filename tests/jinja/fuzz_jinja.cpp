// Parses and renders arbitrary bytes as a template. It may fail only with a Fault that has a line.
#include <cstdint>
#include <cstdlib>

#include "text/jinja/template.h"

namespace {

using namespace sluice::jinja;

// Small, so that a template which runs to its limits does not slow the search.
constexpr Limits limits{.steps = 30'000, .memory_bytes = 1 << 20};

Dict make_variables(Budget& budget) {
  List messages(budget);
  for (const char* role : {"system", "user", "assistant", "tool"}) {
    Dict message(budget);
    message.set(String("role"), String(role));
    message.set(String("content"), String(budget, "\x80 Straße <|end|>\n\xE2\x82 ΑΣ 🙂 ", Origin::literal));
    messages.push(std::move(message));
  }
  Dict variables(budget);
  variables.set(String("messages"), std::move(messages));
  variables.set(String("add_generation_prompt"), true);
  variables.set(String("bos_token"), String("<s>"));
  variables.set(String("eos_token"), String("</s>"));
  return variables;
}

void require(bool holds) {
  if (!holds) {
    std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Budget budget(limits);
  try {
    const String text = Template({reinterpret_cast<const char*>(data), size}).render(budget, make_variables(budget));
    size_t covered = 0;
    for (const Span span : text.literal_spans()) {
      require(covered <= span.begin && span.begin < span.end && span.end <= text.size());
      covered = span.end;
    }
  } catch (const Fault& fault) {
    require(fault.line > 0);
  }
  // Throws unless every value has been destroyed.
  const Charge everything(budget, limits.memory_bytes);
  return 0;
}
