// Lets the Python tests render many templates in one process. Each line of input is a job, and gets a line in answer.
//
// A job has a `request`, and a template's `source`, a `model`, or both. With a model, the answer has token `ids` too.
#include <iostream>
#include <map>

#include <nlohmann/json.hpp>

#include "format/checkpoint.h"
#include "text/chat_template.h"

namespace sluice {
namespace {

Json answer(const Json& job, std::map<std::string, Tokenizer>& tokenizers) {
  const Json& request = job.at("request");
  if (!job.contains("model")) {
    return {{"text", ChatTemplate(job.at("source").get<std::string>()).render(request)}};
  }
  const std::string model = job["model"];
  const Checkpoint checkpoint(model);
  const Tokenizer& tokenizer = tokenizers.try_emplace(model, checkpoint).first->second;
  const ChatTemplate chat_template = job.contains("source") ? ChatTemplate(job["source"].get<std::string>())
                                                            : ChatTemplate::find(checkpoint, tokenizer).value();
  return {{"text", chat_template.render(request)}, {"ids", chat_template.encode(request, tokenizer)}};
}

Json answer_or_error(const std::string& line, std::map<std::string, Tokenizer>& tokenizers) {
  try {
    return answer(parse_json(line, "a job"), tokenizers);
  } catch (const TemplateRefusal& error) {
    return {{"error", error.what()}, {"kind", "refusal"}};
  } catch (const ChatRequestError& error) {
    return {{"error", error.what()}, {"kind", "request"}};
  } catch (const Error& error) {
    return {{"error", error.what()}, {"kind", "other"}};
  }
}

}  // namespace
}  // namespace sluice

// NOLINTNEXTLINE(bugprone-exception-escape): any other exception is a fault in Sluice, and should end the probe.
int main() {
  std::ios::sync_with_stdio(false);
  std::map<std::string, sluice::Tokenizer> tokenizers;
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << sluice::format_json(sluice::answer_or_error(line, tokenizers)) << '\n' << std::flush;
  }
}
