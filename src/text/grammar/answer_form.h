// The form that a chat's answer must keep to, from its model's formats and what the request demands.
#pragma once

#include <optional>

#include "text/chat_codec.h"
#include "text/formats/answer_shape.h"

namespace sluice {

// None where the answer is free. Fails with ChatRequestError.
std::optional<Json> answer_form(const Chat& chat, const CallFormat& calls, const ReasoningFormat* reasoning,
                                AnswerStart start);

// JSON that keeps to `schema`, and nothing else.
Json schema_form(const Json& schema);

}  // namespace sluice
