#include "text/tokenizer/normaliser.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "text/tokenizer/utf8.h"

namespace sluice {
namespace {

int combining_class(int32_t code_point) { return utf8proc_get_property(code_point)->combining_class; }

// utf8proc sorts marks in quadratic time, which a long run of them would turn into a hang.
void order_marks(std::vector<int32_t>& code_points) {
  for (auto run = code_points.begin(); run != code_points.end();) {
    run = std::ranges::find_if(run, code_points.end(), combining_class);
    const auto end = std::ranges::find(run, code_points.end(), 0, combining_class);
    if (!std::ranges::is_sorted(run, end, {}, combining_class)) {
      std::map<int, std::vector<int32_t>> by_class;  // marks of one class keep their order
      std::for_each(run, end, [&](int32_t mark) { by_class[combining_class(mark)].push_back(mark); });
      for (const auto& entry : by_class) {
        run = std::ranges::copy(entry.second, run).out;
      }
    }
    run = end;
  }
}

// Appends the NFC form of `text`, which is valid UTF-8.
void append_composed(std::string_view text, std::vector<int32_t>& code_points, std::string& out) {
  constexpr auto options = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);
  code_points.clear();
  while (!text.empty()) {
    const size_t bytes = utf8::first_sequence(text).bytes;
    std::array<int32_t, 4> parts{};  // no canonical decomposition is longer
    const auto count =
        utf8proc_decompose_char(utf8::code_point(text.substr(0, bytes)), parts.data(), parts.size(), options, nullptr);
    code_points.insert(code_points.end(), parts.begin(), parts.begin() + count);
    text.remove_prefix(bytes);
  }
  order_marks(code_points);
  code_points.resize(utf8proc_normalize_utf32(code_points.data(), std::ssize(code_points), options));
  for (const int32_t code_point : code_points) {
    std::array<uint8_t, 4> bytes{};
    out.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(code_point, bytes.data()));
  }
}

// Whether a character is its own NFC form, and never joins what is before it.
bool starts_cluster(char32_t code_point) {
  // Before 2.10, utf8proc takes this vowel for an empty final consonant, and drops it after a Hangul syllable.
  constexpr char32_t hangul_o_yae = 0x11A7;
  const bool ideograph = code_point >= 0x4E00 && code_point <= 0x9FFF;
  return code_point < 0x300 || ideograph || code_point == hangul_o_yae;
}

std::string compose(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  std::vector<int32_t> code_points;
  while (!text.empty()) {
    const utf8::Sequence first = utf8::first_sequence(text);
    const bool valid = first.form == utf8::Form::valid;
    size_t cluster_bytes = first.bytes;
    while (valid && cluster_bytes < text.size()) {
      const utf8::Sequence next = utf8::first_sequence(text.substr(cluster_bytes));
      if (next.form != utf8::Form::valid || starts_cluster(utf8::code_point(text.substr(cluster_bytes, next.bytes)))) {
        break;
      }
      cluster_bytes += next.bytes;
    }
    const std::string_view cluster = text.substr(0, cluster_bytes);
    if (!valid || (cluster_bytes == first.bytes && starts_cluster(utf8::code_point(cluster)))) {
      out += cluster;
    } else {
      append_composed(cluster, code_points, out);
    }
    text.remove_prefix(cluster_bytes);
  }
  return out;
}

}  // namespace

std::string Normaliser::operator()(std::string_view text) const {
  std::string out = composes ? compose(text) : std::string(text);
  if (prefixes_space && !out.empty()) {
    out.insert(0, 1, ' ');
  }
  return marks_spaces ? fold_space_marks(out) : out;
}

std::string fold_space_marks(std::string_view text) {
  std::string out;
  for (size_t at = text.find(space_mark); at != std::string_view::npos; at = text.find(space_mark)) {
    out += text.substr(0, at);
    out += ' ';
    text.remove_prefix(at + space_mark.size());
  }
  out += text;
  return out;
}

}  // namespace sluice
