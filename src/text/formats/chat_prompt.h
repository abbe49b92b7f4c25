// The prompt for a chat, up to the point at which the model goes on: in its reasoning, past it, or within its content.
#pragma once

#include <string>

#include "text/chat_codec.h"
#include "text/chat_rendering.h"
#include "text/formats/answer_shape.h"
#include "text/formats/habits.h"

namespace sluice {

struct ChatPrompt {
  Prompt prompt;
  AnswerStart start = AnswerStart::before_reasoning;
  std::string content_so_far;  // for AnswerStart::in_content
};

ChatPrompt make_chat_prompt(const Chat& chat, const ChatTemplate& chat_template, const Habits& habits,
                            const Tokenizer& tokenizer);

}  // namespace sluice
