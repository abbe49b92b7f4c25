#include "app/chat.h"

#include <nlohmann/json.hpp>

#include "app/line_editor.h"
#include "app/terminal.h"
#include "base/log.h"

namespace sluice {
namespace {

constexpr std::string_view fence = R"(""")";

void explain_keys() {
  note("/clear starts afresh, {} opens and closes several lines, Ctrl-C stops an answer, Ctrl-D or /exit leaves.",
       fence);
}

// One line or one paste, or all between two fences.
std::optional<std::string> read_message(LineEditor& editor) {
  std::optional<std::string> message = editor.read("> ");
  if (!message || !message->starts_with(fence)) {
    return message;
  }
  message->erase(0, fence.size());
  while (!message->ends_with(fence)) {
    *message += (message->empty() ? "" : "\n") + editor.read(". ").value_or(std::string(fence));
  }
  return message->substr(0, message->size() - fence.size());
}

}  // namespace

void add_message(Chat& conversation, std::string_view role, std::string_view content) {
  conversation.messages.push_back({{"role", role}, {"content", content}});
}

void chat(Engine& engine, const Tokenizer& tokenizer, const ChatCodec& codec, const Chat& opening,
          TurnOptions options) {
  LineEditor editor;
  note("{} on {}; context of {} tokens.", engine.model().architecture, engine.device(), engine.plan().context);
  explain_keys();
  Chat conversation = opening;
  Scheduler scheduler(engine, {.describe_device = [&] { return engine.device(); }});
  scheduler.idle();
  for (std::optional<std::string> message; (message = read_message(editor)) && message != "/exit"; scheduler.idle()) {
    if (message == "/clear") {
      conversation = opening;
    } else if (message == "/help") {
      explain_keys();
    }
    if (message == "/clear" || message == "/help" || message->find_first_not_of(" \t\n") == std::string::npos) {
      continue;
    }
    try {
      Chat extended = conversation;
      add_message(extended, "user", *message);
      const InterruptWatch watch;
      TurnEvents events = streaming_events();
      events.is_cancelled = InterruptWatch::interrupted;
      const PreparedChat prepared = codec.prepare(extended);
      options.shape = prepared.shape;
      check_length(engine.model(), engine.plan().context, prepared.prompt.size(), 1);
      const Turn turn = take_turn(scheduler, tokenizer, prepared.prompt, options, events);
      print_turn_end(turn, engine.plan());
      if (!turn.tokens.empty()) {
        add_message(extended, "assistant", turn.text);
        extended.messages.back()["reasoning_content"] = turn.reasoning;
        conversation = std::move(extended);
      }
      ++options.sampling.seed;
    } catch (const Error& error) {
      note("{} The conversation is as it was; /clear starts afresh.", error.what());
    }
  }
}

}  // namespace sluice
