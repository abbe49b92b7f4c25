// A conversation at the terminal.
#pragma once

#include <string_view>

#include "engine/engine.h"
#include "engine/turn.h"
#include "text/chat_codec.h"

namespace sluice {

void add_message(Chat& conversation, std::string_view role, std::string_view content);

// Until the input ends. Each conversation starts as `opening`.
void chat(Engine& engine, const Tokenizer& tokenizer, const ChatCodec& codec, const Chat& opening, TurnOptions options);

}  // namespace sluice
