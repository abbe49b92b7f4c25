// What a chat template does with each kind of message, found by rendering small conversations.
#pragma once

#include <string_view>
#include <vector>

#include "text/chat_template.h"
#include "text/formats/format.h"

namespace sluice {

// Every level of reasoning that a client or a template is known to name, least first.
inline constexpr std::string_view effort_levels[] = {"minimal", "low", "medium", "high", "xhigh", "max"};

struct Habits {
  const CallFormat* calls = nullptr;  // none where it has no format that is known
  const ReasoningFormat* reasoning = nullptr;
  bool has_reasoning_switch = false;
  std::vector<std::string_view> efforts;  // the levels of reasoning that it tells apart, least first
  bool needs_tools = false;               // a list of them, if only an empty one

  // It neither refuses, drops nor moves:
  bool shows_system = false;
  bool shows_system_without_question = false;  // where the last message is not the user's
  bool shows_later_system = false;
  bool shows_repeated_roles = false;
  // These are false without a known format, since a history in one would teach calls that nothing here can read.
  bool shows_tools = false;
  bool shows_calls = false;
  bool shows_parallel_calls = false;
  bool shows_results = false;
  bool takes_calls_with_both_texts = false;   // content and reasoning
  bool shows_content_before_results = false;  // of a message that has calls
};

Habits find_habits(const ChatTemplate& chat_template, const Tokenizer& tokenizer);

}  // namespace sluice
