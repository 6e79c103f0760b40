// Splits MLIR and HLO text into tokens on demand.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"

namespace tenon::source {

// Each method first skips spaces and comments. The first error is kept and the text then reads as
// ended, so that callers run to completion without checking at each step.
class TextScanner {
 public:
  struct Position {
    int line = 1;
    int column = 1;
  };

  // Counts one level of nesting for as long as it lives, and fails past the limit.
  class Nested {
   public:
    explicit Nested(TextScanner& scanner);
    ~Nested() { --scanner_.depth_; }
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;

   private:
    TextScanner& scanner_;
  };

  TextScanner(absl::string_view text, absl::string_view source_name);

  size_t Offset();  // Of the next token.
  // Returns to an offset, unless there has been an error.
  void Seek(size_t offset);
  // Takes constant time per character as long as offsets ascend.
  Position PositionOf(size_t offset);
  bool AtEnd() { return Offset() == text_.size(); }
  char Peek() { return AtEnd() ? '\0' : text_[offset_]; }
  absl::string_view PeekWord();
  absl::string_view PeekBracketedWord();  // Such as "<2x3xf32>". Empty if something else is next.

  bool Accept(absl::string_view punctuation);
  void Expect(absl::string_view punctuation);
  bool AcceptWord(absl::string_view word);
  void ExpectWord(absl::string_view word);

  absl::string_view Word();
  absl::string_view DashedWord();      // "get-tuple-element"
  absl::string_view Name(char sigil);  // "%x", "#loc3": with the sigil.
  absl::string_view Number();          // With its sign.
  int64_t Integer();                   // Decimal.
  absl::string_view RawString();       // Between the quotes, escapes and all.
  std::string String();
  std::string Symbol();  // After the '@'.
  // Up to a space, a comma or a closing bracket that is outside all strings and brackets. Angle
  // brackets do not count.
  absl::string_view Unbroken();
  // Skips from an opening bracket of any kind to its partner.
  void SkipBrackets();
  // Calls `item` for each of the comma-separated items between two brackets.
  void List(absl::string_view open, absl::string_view close, absl::FunctionRef<void()> item);

  void Fail(size_t offset, absl::string_view cause,
            absl::StatusCode code = absl::StatusCode::kInvalidArgument);
  void FailExpecting(absl::string_view what);
  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }

 private:
  char At(size_t offset) const { return offset < text_.size() ? text_[offset] : '\0'; }
  absl::string_view TakeUpTo(size_t end);
  size_t EndOfName(size_t start) const;

  absl::string_view text_;
  absl::string_view source_name_;
  size_t offset_ = 0;
  size_t counted_offset_ = 0;
  Position counted_position_;
  int depth_ = 0;
  absl::Status status_;
};

}  // namespace tenon::source
