#include "server/reply.h"

#include <algorithm>
#include <random>

#include <nlohmann/json.hpp>

namespace sluice::server {

Json Segment::arguments() const {
  try {
    Json parsed = parse_json(text, "a call's arguments");
    return parsed.is_object() ? parsed : Json::object();
  } catch (const Error&) {
    return Json::object();
  }
}

std::string Answer::text(Segment::Kind kind) const {
  std::string joined;
  for (const Segment& segment : segments) {
    joined += segment.kind == kind ? segment.text : "";
  }
  return joined;
}

int Answer::calls() const {
  return static_cast<int>(std::ranges::count(segments, Segment::Kind::call, &Segment::kind));
}

std::string server_sent_event(std::string_view name, const Json& data) {
  return (name.empty() ? "" : fmt::format("event: {}\n", name)) + fmt::format("data: {}\n\n", format_json(data));
}

std::string random_id(int length) {
  constexpr std::string_view alphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  std::random_device random;
  std::string id(length, '0');
  std::ranges::generate(id, [&] { return alphabet[random() % alphabet.size()]; });
  return id;
}

}  // namespace sluice::server
