// Writes and reads the bytes that pass from `compile` to `load`.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "common/failure.h"

namespace tenon::plugin {

// Both archives take numbers, strings, vectors, and structs that list their fields in
// `static void Fields(auto& self, auto& archive)`.
class Writer {
 public:
  explicit Writer(std::string_view magic) : bytes_(magic) {}
  void operator()(const auto&... fields) { (Write(fields), ...); }
  const std::string& bytes() const { return bytes_; }

 private:
  void Write(uint64_t number) {
    bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
  }
  void Write(const std::string& text) {
    Write(text.size());
    bytes_ += text;
  }
  template <typename T>
  void Write(const std::vector<T>& items) {
    Write(items.size());
    for (const T& item : items) Write(item);
  }
  template <typename T>
  void Write(const T& record) {
    T::Fields(record, *this);
  }

  std::string bytes_;
};

class Reader {
 public:
  Reader(std::string_view bytes, std::string_view magic, const std::string& plugin) : rest_(bytes) {
    if (!bytes.starts_with(magic)) {
      throw Failure(TENON_INVALID_ARGUMENT,
                    "the code was not compiled by the " + plugin + " plugin");
    }
    rest_.remove_prefix(magic.size());
  }
  void operator()(auto&... fields) { (Read(fields), ...); }

 private:
  std::string_view Take(uint64_t size) {
    if (size > rest_.size()) throw Failure(TENON_DATA_LOSS, "the compiled code is cut short");
    const std::string_view front = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return front;
  }
  uint64_t Number() {
    uint64_t number = 0;
    std::memcpy(&number, Take(sizeof number).data(), sizeof number);
    return number;
  }

  void Read(uint64_t& number) { number = Number(); }
  void Read(std::string& text) { text = Take(Number()); }
  template <typename T>
  void Read(std::vector<T>& items) {
    for (uint64_t left = Number(); left > 0; --left) Read(items.emplace_back());
  }
  template <typename T>
  void Read(T& record) {
    T::Fields(record, *this);
  }

  std::string_view rest_;
};

}  // namespace tenon::plugin
