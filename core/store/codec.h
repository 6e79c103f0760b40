// The encoding that all of Tenon's files share. docs/storage.md describes it.
//
// A struct's fields are listed once, for writing and reading alike, by a function
// `Fields(auto& coder, Struct& value)` in this namespace that calls `coder` with them.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "core/base/status.h"
#include "core/ir/literal.h"

namespace tenon::store {

enum class FileKind : char { kCacheEntry = 'C', kExecutable = 'E', kSnapshot = 'S' };

// The format that is written. Every earlier one is read too.
inline constexpr uint32_t kVersion = 2;

// What the bytes claim to be, if they begin as one of these files does.
std::optional<FileKind> KindOf(absl::string_view bytes);

// Refers to large arrays instead of copying them, and keeps them alive.
class Encoder {
 public:
  template <typename... Items>
  void operator()(const Items&... items) {
    (Put(items), ...);
  }
  static uint32_t version() { return kVersion; }
  // Adds what `part` holds as one string, which a reader can skip.
  void Nest(Encoder part);
  // Makes it a whole file, with a header and a checksum. The pieces live as long as this object.
  std::vector<absl::string_view> Seal(FileKind kind);

 private:
  using Piece = std::variant<std::string, Literal>;

  void PutInteger(int64_t number);
  std::string& Tail();
  std::vector<absl::string_view> Views() const;

  template <typename T>
  void Put(const T& item) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      PutInteger(static_cast<int64_t>(item));
    } else {
      Fields(*this, const_cast<T&>(item));
    }
  }
  void Put(double number);
  void Put(absl::string_view text);
  void Put(const std::string& text) { Put(absl::string_view(text)); }
  void Put(const Shape& shape);
  void Put(const Literal& literal);
  void Put(const AnyVector auto& items) {
    Put(items.size());
    for (const auto& item : items) Put(item);
  }
  template <typename T>
  void Put(const std::optional<T>& item) {
    Put(item.has_value());
    if (item) Put(*item);
  }
  template <typename A, typename B>
  void Put(const std::pair<A, B>& pair) {
    (*this)(pair.first, pair.second);
  }
  template <typename... Ts>
  void Put(const std::variant<Ts...>& choice) {
    Put(choice.index());
    std::visit([&](const auto& item) { Put(item); }, choice);
  }

  std::deque<Piece> pieces_;
};

// Keeps the first error, after which it reads nothing. Its time and memory are linear in the bytes.
class Decoder {
 public:
  // Checks the header and the checksum of a whole file, and stands at its content.
  static absl::StatusOr<Decoder> Open(absl::string_view file, FileKind kind);
  explicit Decoder(absl::string_view bytes, uint32_t version = kVersion)
      : rest_(bytes), version_(version) {}

  uint32_t version() const { return version_; }

  template <typename... Items>
  void operator()(Items&... items) {
    (Take(items), ...);
  }
  // Reads a position in a list of `size` items. Check ok() before using it.
  size_t TakeIndex(size_t size);
  // Reads the length of a list whose items each take a byte or more.
  size_t TakeCount() { return TakeIndex(rest_.size()); }

  void Require(bool condition, absl::string_view complaint);
  void Fail(const absl::Status& cause) { Require(cause.ok(), cause.message()); }
  bool ok() const { return status_.ok(); }
  // The first error, or one if bytes are left over.
  absl::Status Finish();

 private:
  static constexpr int kMaxListDepth = 1000;

  int64_t TakeInteger();

  template <typename T>
  void Take(T& item) {
    if constexpr (std::is_enum_v<T>) {
      static_assert(requires { T{std::underlying_type_t<T>()}; }, "not every number is a value");
      std::underlying_type_t<T> number = 0;
      Take(number);
      item = static_cast<T>(number);
    } else if constexpr (std::is_integral_v<T>) {
      const int64_t number = TakeInteger();
      item = static_cast<T>(number);
      Require(static_cast<int64_t>(item) == number, "a number is out of range");
    } else {
      Fields(*this, item);
    }
  }
  void Take(double& number);
  void Take(absl::string_view& text);  // It points into the bytes.
  void Take(std::string& text);
  void Take(Shape& shape);
  void Take(Literal& literal);
  void Take(AnyVector auto& items) {
    Require(++depth_ <= kMaxListDepth, "lists nest too deeply");
    for (size_t count = TakeCount(); count > 0 && ok(); --count) Take(items.emplace_back());
    --depth_;
  }
  template <typename T>
  void Take(std::optional<T>& item) {
    if (TakeIndex(2) != 0) Take(item.emplace());
  }
  template <typename A, typename B>
  void Take(std::pair<A, B>& pair) {
    (*this)(pair.first, pair.second);
  }
  template <typename... Ts>
  void Take(std::variant<Ts...>& choice) {
    size_t index = TakeIndex(sizeof...(Ts));
    ((index-- == 0 ? Take(choice.template emplace<Ts>()) : void()), ...);
  }

  absl::string_view rest_;
  uint32_t version_;
  absl::Status status_;
  int depth_ = 0;
};

}  // namespace tenon::store
