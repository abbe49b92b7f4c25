// Reads lines from the terminal, with editing, history and pastes of several lines.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

struct editline;
struct history;

namespace sluice {

class LineEditor {
 public:
  LineEditor();

  // Empty at the end of the input. Ctrl-C gives an empty line.
  std::optional<std::string> read(const std::string& prompt);

 private:
  static LineEditor& owner_of(editline* editor);
  static int next_character(editline* editor, wchar_t* character);
  int fill_pending();

  std::unique_ptr<struct history, void (*)(struct history*)> history_;
  std::unique_ptr<editline, void (*)(editline*)> editor_;
  std::string prompt_;
  std::deque<wchar_t> pending_;
  bool interrupted_ = false;
};

}  // namespace sluice
