#include "core/import/text/scanner.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/import/source_module.h"

namespace tenon::source {
namespace {

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '$'; }

}  // namespace

TextScanner::Nested::Nested(TextScanner& scanner) : scanner_(scanner) {
  if (++scanner.depth_ > kMaxNesting) {
    scanner.Fail(scanner.Offset(),
                 absl::StrCat("nesting exceeds the limit of ", kMaxNesting, " levels"));
  }
}

TextScanner::TextScanner(absl::string_view text, absl::string_view source_name)
    : text_(absl::StripPrefix(text, "\xEF\xBB\xBF")), source_name_(source_name) {
  if (absl::StartsWith(text, "\xFF\xFE") || absl::StartsWith(text, "\xFE\xFF")) {
    Fail(0, "the text is UTF-16; save it as UTF-8");
  }
}

size_t TextScanner::Offset() {
  while (true) {
    while (absl::ascii_isspace(At(offset_))) ++offset_;
    if (At(offset_) != '/') return offset_;
    if (At(offset_ + 1) == '/') {
      offset_ = std::min(text_.find_first_of("\r\n", offset_), text_.size());
    } else if (At(offset_ + 1) != '*') {
      return offset_;
    } else if (const size_t end = text_.find("*/", offset_ + 2); end != text_.npos) {
      offset_ = end + 2;
    } else {
      Fail(offset_, "the comment is not closed");
    }
  }
}

void TextScanner::Seek(size_t offset) {
  if (ok()) offset_ = offset;
}

TextScanner::Position TextScanner::PositionOf(size_t offset) {
  if (offset < counted_offset_) {
    counted_offset_ = 0;
    counted_position_ = {};
  }
  for (; counted_offset_ < offset; ++counted_offset_) {
    const char c = text_[counted_offset_];
    if (c == '\n' || (c == '\r' && At(counted_offset_ + 1) != '\n')) {
      counted_position_ = {counted_position_.line + 1, 1};
    } else {
      ++counted_position_.column;
    }
  }
  return counted_position_;
}

absl::string_view TextScanner::TakeUpTo(size_t end) {
  const absl::string_view token = text_.substr(offset_, end - offset_);
  offset_ = end;
  return token;
}

absl::string_view TextScanner::PeekBracketedWord() {
  if (Peek() != '<') return {};
  size_t end = offset_ + 1;
  while (IsWordCharacter(At(end))) ++end;
  return At(end) == '>' ? text_.substr(offset_, end + 1 - offset_) : absl::string_view();
}

absl::string_view TextScanner::PeekWord() {
  if (!absl::ascii_isalpha(Peek()) && Peek() != '_') return {};
  size_t end = offset_;
  while (IsWordCharacter(At(end))) ++end;
  return text_.substr(offset_, end - offset_);
}

bool TextScanner::Accept(absl::string_view punctuation) {
  if (Peek() != punctuation[0] || !absl::StartsWith(text_.substr(offset_), punctuation)) {
    return false;
  }
  offset_ += punctuation.size();
  return true;
}

void TextScanner::Expect(absl::string_view punctuation) {
  if (!Accept(punctuation)) FailExpecting(absl::StrCat("'", punctuation, "'"));
}

bool TextScanner::AcceptWord(absl::string_view word) { return PeekWord() == word && Accept(word); }

void TextScanner::ExpectWord(absl::string_view word) {
  if (!AcceptWord(word)) FailExpecting(absl::StrCat("'", word, "'"));
}

absl::string_view TextScanner::Word() {
  const size_t length = PeekWord().size();
  if (length == 0) FailExpecting("a name");
  return TakeUpTo(offset_ + length);
}

size_t TextScanner::EndOfName(size_t start) const {
  size_t end = start;
  while (IsWordCharacter(At(end)) || (At(end) == '-' && At(end + 1) != '>')) ++end;
  return end;
}

absl::string_view TextScanner::DashedWord() {
  if (PeekWord().empty()) FailExpecting("a name");
  return TakeUpTo(EndOfName(offset_));
}

absl::string_view TextScanner::Name(char sigil) {
  const size_t end = Offset() + 1;
  if (Peek() != sigil || !IsWordCharacter(At(end))) {
    FailExpecting(absl::StrCat("a name that starts with '", absl::string_view(&sigil, 1), "'"));
    return {};
  }
  return TakeUpTo(EndOfName(end));
}

absl::string_view TextScanner::Number() {
  size_t end = Offset();
  if (At(end) == '-' || At(end) == '+') ++end;
  if (!absl::ascii_isdigit(At(end))) {
    FailExpecting("a number");
    return {};
  }
  const auto skip_digits = [&] {
    while (absl::ascii_isdigit(At(end))) ++end;
  };
  if (At(end) == '0' && At(end + 1) == 'x') {
    for (end += 2; absl::ascii_isxdigit(At(end));) ++end;
    return TakeUpTo(end);
  }
  skip_digits();
  if (At(end) == '.') {
    ++end;
    skip_digits();
  }
  if (At(end) == 'e' || At(end) == 'E') {
    end += At(end + 1) == '-' || At(end + 1) == '+' ? 2 : 1;
    skip_digits();
  }
  return TakeUpTo(end);
}

int64_t TextScanner::Integer() {
  const size_t start = Offset();
  size_t end = start + (At(start) == '-' ? 1 : 0);
  while (absl::ascii_isdigit(At(end))) ++end;
  int64_t value = 0;
  if (end == start) FailExpecting("an integer");
  if (ok() && !absl::SimpleAtoi(TakeUpTo(end), &value)) Fail(start, "expected a 64-bit integer");
  return value;
}

absl::string_view TextScanner::RawString() {
  const size_t start = Offset();
  if (!Accept("\"")) FailExpecting("a string");
  // Searching beats stepping, since the strings of constants run to gigabytes.
  for (size_t end = offset_; (end = text_.find('"', end)) != text_.npos; ++end) {
    const size_t backslashes = end - 1 - text_.find_last_not_of('\\', end - 1);
    if (backslashes % 2 == 1) continue;
    if (absl::StrContains(text_.substr(offset_, end - offset_), '\n')) break;
    return absl::StripSuffix(TakeUpTo(end + 1), "\"");
  }
  Fail(start, "the string is not closed");
  return {};
}

std::string TextScanner::String() {
  const size_t start = Offset();
  const absl::string_view raw = RawString();
  std::string text;
  for (size_t i = 0; i < raw.size(); ++i) {
    if (raw[i] != '\\') {
      text += raw[i];
    } else if (const size_t simple = absl::string_view("nt\"\\").find(raw[++i]);
               simple != raw.npos) {
      text += "\n\t\"\\"[simple];
    } else if (i + 1 < raw.size() && absl::ascii_isxdigit(raw[i]) &&
               absl::ascii_isxdigit(raw[i + 1])) {
      text += absl::HexStringToBytes(raw.substr(i++, 2));
    } else {
      Fail(start + i, "unknown escape in a string");
    }
  }
  return text;
}

std::string TextScanner::Symbol() {
  if (At(Offset() + 1) == '"' && Accept("@")) return String();
  return std::string(absl::StripPrefix(Name('@'), "@"));
}

absl::string_view TextScanner::Unbroken() {
  const size_t start = Offset();
  for (size_t depth = 0;;) {
    if (depth > 0 && AtEnd()) Fail(start, "the bracket is not closed");
    const char c = At(offset_);
    const bool closes = c == ')' || c == ']' || c == '}';
    const bool is_comment = c == '/' && (At(offset_ + 1) == '/' || At(offset_ + 1) == '*');
    const bool breaks = closes || is_comment || c == ',' || absl::ascii_isspace(c);
    if (offset_ == text_.size() || (depth == 0 && breaks)) break;
    if (c == '"') {
      RawString();
    } else {
      ++offset_;
      if (c == '(' || c == '[' || c == '{') ++depth;
      if (closes) --depth;
    }
  }
  if (offset_ == start) FailExpecting("a value");
  return text_.substr(start, offset_ - start);
}

void TextScanner::SkipBrackets() {
  const size_t start = Offset();
  size_t depth = 0;
  do {
    const char c = Peek();
    if (AtEnd()) return Fail(start, "the bracket is not closed");
    if (c == '"') {
      RawString();
    } else if (!Accept("->")) {
      ++offset_;
      if (c == '<' || c == '(' || c == '[' || c == '{') ++depth;
      if (depth > 0 && (c == '>' || c == ')' || c == ']' || c == '}')) --depth;
    }
  } while (depth > 0);
}

void TextScanner::List(absl::string_view open, absl::string_view close,
                       absl::FunctionRef<void()> item) {
  Expect(open);
  while (ok() && !Accept(close)) {
    item();
    if (!Accept(",") && Peek() != close[0]) FailExpecting(absl::StrCat("',' or '", close, "'"));
  }
}

void TextScanner::Fail(size_t offset, absl::string_view cause, absl::StatusCode code) {
  if (!ok()) return;
  const Position position = PositionOf(offset);
  status_ = absl::Status(
      code, absl::StrCat(source_name_, ":", position.line, ":", position.column, ": ", cause));
  offset_ = text_.size();
}

void TextScanner::FailExpecting(absl::string_view what) {
  constexpr size_t kMaxQuoted = 24;
  const absl::string_view next = text_.substr(Offset(), kMaxQuoted);
  const std::string found =
      AtEnd()
          ? "the end of the text"
          : absl::StrCat("'", absl::CHexEscape(next.substr(0, next.find_first_of(" \t\r\n"))), "'");
  Fail(offset_, absl::StrCat("expected ", what, ", found ", found));
}

}  // namespace tenon::source
