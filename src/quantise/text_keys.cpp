#include "quantise/text_keys.h"

#include "text/chat_sources.h"
#include "text/tokenizer/readers.h"
#include "text/tokenizer/write_gguf.h"

namespace sluice {
namespace {

void write_templates(const TemplateSources& templates, Metadata& gguf) {
  if (templates.usual) {
    gguf.set("tokenizer.chat_template", templates.usual->text);
  }
  if (templates.tool_use) {
    gguf.set("tokenizer.chat_template.tool_use", templates.tool_use->text);
    gguf.set("tokenizer.chat_templates", std::vector<std::string>{"tool_use"});
  }
}

void write_sampling(const Metadata& config, Metadata& gguf) {
  // GGUF has no do_sample: a model samples if it has a temperature.
  const std::optional<double> temperature = config.number("generation.temperature");
  if (config.flag("generation.do_sample").value_or(temperature.has_value())) {
    gguf.set("general.sampling.temp", temperature.value_or(1));
  }
  if (const std::optional<int64_t> top_k = config.integer("generation.top_k")) {
    gguf.set("general.sampling.top_k", *top_k);
  }
  for (const auto& [setting, key] : {std::pair{"generation.top_p", "general.sampling.top_p"},
                                     std::pair{"generation.min_p", "general.sampling.min_p"},
                                     std::pair{"generation.repetition_penalty", "general.sampling.penalty_repeat"}}) {
    if (const std::optional<double> value = config.number(setting)) {
      gguf.set(key, *value);
    }
  }
}

}  // namespace

void write_text_keys(const Checkpoint& checkpoint, int token_count, Metadata& gguf) {
  write_gguf_tokenizer(read_tokenizer(checkpoint), token_count, gguf);
  write_templates(find_template_sources(checkpoint), gguf);
  write_sampling(checkpoint.config(), gguf);
}

}  // namespace sluice
