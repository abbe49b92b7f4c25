// How models write tool calls and reasoning, as data. Detection, the parser, the grammar and histories all read it.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sluice {

// Markers hold the white space that a model was trained on. The parser takes any there, or none.
//
//   calls:     section_open call (separator call)* section_close
//   call:      call_open NAME name_close ID arguments_open ARGUMENTS call_close
//   ARGUMENTS: a JSON object, or literals in a `notation`,
//              or (parameter.open KEY parameter.key_close padding VALUE padding parameter.close)*
//
// With an `arguments_key`, all between call_open and call_close is one JSON object, which has the name too.
struct CallFormat {
  enum class Id { any, nine_characters, counted };
  enum class Notation {
    none,
    gemma,   // {key:<|"|>raw text<|"|>,other:[1,true]}
    python,  // (key="escaped text", other=[1, True])
  };
  static constexpr std::string_view gemma_quote = "<|\"|>";

  struct Parameter {
    std::string_view open;
    std::string_view key_close;
    std::string_view json_key_close;  // stands before a value that is no string, where the format tells them apart
    std::string_view padding;
    std::string_view close;
  };

  std::string_view name;
  std::string_view signs[2];  // a template of this format has both, in its source or in what it renders

  std::string_view lead;  // between content and calls
  std::string_view section_open;
  std::string_view call_open;
  std::string_view name_close;
  std::string_view arguments_open;
  std::string_view call_close;
  std::string_view separator;
  std::string_view section_close;
  Parameter parameter;
  Notation notation = Notation::none;
  std::string_view arguments_key;
  bool is_list = false;  // the calls stand in square brackets

  std::string_view other_openings[2];  // that models write for section_open and call_open together
  std::string_view bare_opening;       // with which an answer may start its calls, though no marker came
  std::string_view other_close;        // that models write after a call, though none is due
  bool takes_python_list = false;      // an answer may also be "[NAME(...)]", with no marker
  bool ends_reasoning = false;         // models start a call without closing their reasoning
  bool may_end_line = false;           // some models write a newline after their last call

  Id id = Id::any;         // what the template wants for a call's id
  bool writes_id = false;  // after name_close
  bool is_single = false;  // an answer ends with its first call

  bool is_enveloped() const { return !arguments_key.empty(); }
  // What stands on each side of the name in that object.
  static constexpr std::string_view before_name = R"({"name": ")";
  std::string after_name() const { return R"(", ")" + std::string(arguments_key) + R"(": )"; }
  bool has_parameters() const { return !parameter.open.empty(); }
  bool has_literals() const { return notation != Notation::none; }
  // Each marker that starts calls wherever it stands, without the white space at its ends.
  std::vector<std::string_view> openings() const;
  std::vector<std::string_view> markers() const;
};

//   answer: (open REASONING close after_close)? content_open CONTENT
struct ReasoningFormat {
  std::string_view name;
  std::string_view sign;

  std::string_view open;
  std::string_view close;
  std::string_view after_close;
  std::string_view content_open;
  std::string_view framing[5];  // markers that stand around content, and are no part of it
  bool recurs = false;          // reasoning may also follow content

  std::vector<std::string_view> markers() const;
};

// In the order in which their signs are tried.
std::span<const CallFormat> call_formats();
std::span<const ReasoningFormat> reasoning_formats();

// For a model that has no format, or one that is not known: most have seen it in training.
const CallFormat& generic_call_format();

// The one whose calls are a list in Python's notation.
const CallFormat& python_call_format();

// `evidence` is a template's source and what it renders. Null where no format fits.
const CallFormat* detect_call_format(std::string_view evidence);
const ReasoningFormat* detect_reasoning_format(std::string_view evidence);

}  // namespace sluice
