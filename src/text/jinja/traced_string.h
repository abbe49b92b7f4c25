// Strings that remember which of their bytes came from the request, through every operation on them.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/budget.h"

namespace sluice::jinja {

// Bytes from the request are literal: a tokenizer must not read control tokens in them.
enum class Origin { trusted, literal };

struct Span {
  size_t begin = 0;
  size_t end = 0;
};

// Immutable, and cheap to copy.
class String {
 public:
  String() = default;
  // A constant of the template. It is charged to no budget, so renderings can share it.
  explicit String(std::string_view constant);
  String(Budget& budget, std::string_view text, Origin origin = Origin::trusted);

  std::string_view view() const { return buffer_ ? std::string_view(buffer_->bytes.data(), size_) : ""; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  // True only where every byte is known to be a character of its own.
  bool ascii() const { return !buffer_ || buffer_->ascii; }

  Origin origin_at(size_t at) const;
  // Literal if any byte is.
  Origin origin() const;
  // In order and apart.
  std::vector<Span> literal_spans() const;

  // Python's Markup, which the `safe` filter makes. It escapes any plain string that is added to it.
  bool markup() const { return markup_; }
  String as_markup(bool markup = true) const;

  String substring(Budget& budget, size_t begin, size_t end) const;
  // Amortised over `right` alone, because templates grow long strings by adding to them in a loop.
  String followed_by(Budget& budget, const String& right) const;

 private:
  friend class StringBuilder;

  // A string is a prefix of its buffer. Once shared, a buffer grows only within its capacity, so views stay valid.
  struct Buffer {
    Charge charge;
    std::string bytes;
    std::vector<Span> literal;
    bool ascii = true;
    bool from_addition = false;
  };

  std::shared_ptr<Buffer> buffer_;
  size_t size_ = 0;
  bool markup_ = false;
};

class StringBuilder {
 public:
  explicit StringBuilder(Budget& budget);

  Budget& budget() const { return buffer_->charge.budget(); }

  void reserve(size_t bytes);
  void append(std::string_view text, Origin origin = Origin::trusted);
  void append(const String& text) { append(text, 0, text.size()); }
  void append(const String& text, size_t begin, size_t end);

  // The builder is spent afterwards.
  String finish();

 private:
  friend class String;
  explicit StringBuilder(std::shared_ptr<String::Buffer> buffer) : buffer_(std::move(buffer)) {}

  void mark_literal(Span span);

  std::shared_ptr<String::Buffer> buffer_;
};

}  // namespace sluice::jinja
