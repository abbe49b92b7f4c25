#include "text/chat_codec.h"

namespace sluice {

class ChatCodec::Parts {
 public:
  std::optional<ChatTemplate> chat_template;
  const Tokenizer& tokenizer;
  std::string fault = "this model has no chat template. Use a raw completion, or an instruction-tuned model.";
};

uint64_t ChatCodec::memory_bytes(int /*vocabulary*/) { return 0; }

ChatCodec::ChatCodec(std::optional<ChatTemplate> chat_template, const Tokenizer& tokenizer)
    : parts_(new Parts{std::move(chat_template), tokenizer}) {}

ChatCodec::ChatCodec(const Checkpoint& checkpoint, const Tokenizer& tokenizer) : ChatCodec(std::nullopt, tokenizer) {
  try {
    parts_->chat_template = ChatTemplate::find(checkpoint, tokenizer);
  } catch (const Error& error) {
    parts_->fault = error.what();
  }
}

ChatCodec::~ChatCodec() = default;

bool ChatCodec::can_chat() const { return parts_->chat_template.has_value(); }

std::string_view ChatCodec::format_name() const { return {}; }

std::vector<Token> ChatCodec::encode(const Chat& chat) const {
  if (!can_chat()) {
    throw ChatRequestError(parts_->fault);
  }
  Json request = {{"messages", chat.messages}, {"chat_template_kwargs", chat.template_variables}};
  if (!chat.tools.empty()) {
    request["tools"] = chat.tools;
  }
  return parts_->chat_template->encode(request, parts_->tokenizer);
}

PreparedChat ChatCodec::prepare(const Chat& chat) const {
  return {.prompt = encode(chat), .grammar = chat.schema ? grammar_for(*chat.schema) : nullptr};
}

std::shared_ptr<const Grammar> ChatCodec::grammar_for(const Json& /*schema*/) const {
  fail<ChatRequestError>("a schema cannot be enforced. Leave it out.");
}

}  // namespace sluice
