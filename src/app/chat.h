// A conversation at the terminal.
#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "engine/engine.h"
#include "engine/turn.h"
#include "text/chat_template.h"

namespace sluice {

// A chat request that holds only the system message, if there is one.
Json new_conversation(const std::optional<std::string>& system);
void add_message(Json& conversation, std::string_view role, std::string_view content);

// Until the input ends.
void chat(Engine& engine, const Tokenizer& tokenizer, const ChatTemplate& chat_template,
          const std::optional<std::string>& system, TurnOptions options);

}  // namespace sluice
