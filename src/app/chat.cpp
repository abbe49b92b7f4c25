#include "app/chat.h"

#include <editline/readline.h>

#include <clocale>
#include <cstdlib>

#include <nlohmann/json.hpp>

#include "app/terminal.h"
#include "base/log.h"

namespace sluice {
namespace {

constexpr std::string_view fence = R"(""")";

std::optional<std::string> read_line(const char* prompt) {
  const std::unique_ptr<char, decltype(&std::free)> line(readline(prompt), &std::free);
  if (line && *line != '\0') {
    add_history(line.get());
  }
  return line ? std::optional<std::string>(line.get()) : std::nullopt;
}

// One line, or all between two fences.
std::optional<std::string> read_message() {
  std::optional<std::string> message = read_line("> ");
  if (!message || !message->starts_with(fence)) {
    return message;
  }
  message->erase(0, fence.size());
  while (!message->ends_with(fence)) {
    *message += (message->empty() ? "" : "\n") + read_line(". ").value_or(std::string(fence));
  }
  return message->substr(0, message->size() - fence.size());
}

}  // namespace

Json new_conversation(const std::optional<std::string>& system) {
  Json conversation{{"messages", Json::array()}};
  if (system) {
    add_message(conversation, "system", *system);
  }
  return conversation;
}

void add_message(Json& conversation, std::string_view role, std::string_view content) {
  conversation["messages"].push_back({{"role", role}, {"content", content}});
}

void chat(Engine& engine, const Tokenizer& tokenizer, const ChatTemplate& chat_template,
          const std::optional<std::string>& system, TurnOptions options) {
  // libedit drops all but ASCII in the C locale.
  if (const char* locale = std::setlocale(LC_CTYPE, ""); locale == nullptr || MB_CUR_MAX == 1) {
    std::setlocale(LC_CTYPE, "C.UTF-8");
  }
  note("{} on {}; context of {} tokens.", engine.model().architecture, engine.backend().description(),
       engine.plan().context);
  note("/clear starts afresh, {} opens and closes several lines, Ctrl-C stops an answer, Ctrl-D or /exit leaves.",
       fence);
  Json conversation = new_conversation(system);
  Sequence sequence = engine.new_sequence();
  for (std::optional<std::string> message; (message = read_message()) && message != "/exit";) {
    if (message == "/clear") {
      conversation = new_conversation(system);
    }
    if (message == "/clear" || message->find_first_not_of(" \t\n") == std::string::npos) {
      continue;
    }
    try {
      Json extended = conversation;
      add_message(extended, "user", *message);
      const InterruptWatch watch;
      TurnEvents events = streaming_events();
      events.is_cancelled = InterruptWatch::interrupted;
      const Turn turn =
          take_turn(engine, tokenizer, sequence, chat_template.encode(extended, tokenizer), options, events);
      print_turn_end(turn, engine.plan());
      if (!turn.tokens.empty()) {
        add_message(extended, "assistant", turn.text);
        conversation = std::move(extended);
      }
      ++options.sampling.seed;
    } catch (const Error& error) {
      note("{} The conversation is as it was; /clear starts afresh.", error.what());
    }
  }
}

}  // namespace sluice
