#include "core/import/raw_elements.h"

#include "core/base/arithmetic.h"

namespace tenon::source {
namespace {

// Booleans come as one bit each or as one byte each, and a lone byte may stand for all.
std::optional<Bytes> UnpackBooleans(int64_t count, const Bytes& raw) {
  const bool is_packed =
      std::ssize(raw) == CeilDiv(count, 8) && count > 1 &&
      !(raw.size() == 1 && (raw[0] == std::byte{0} || raw[0] == std::byte{0xFF}));
  if (!is_packed && std::ssize(raw) != count && raw.size() != 1) return std::nullopt;
  Bytes bytes(is_packed ? count : raw.size());
  for (size_t i = 0; i < bytes.size(); ++i) {
    const std::byte bits = is_packed ? raw[i / 8] & (std::byte{1} << (i % 8)) : raw[i];
    bytes[i] = static_cast<std::byte>(bits != std::byte{0});
  }
  return bytes;
}

}  // namespace

void ClearSpareBits(ElementType type, Bytes& bytes) {
  const int width = BitWidth(type);
  if (width >= 8) return;
  for (std::byte& byte : bytes) byte &= static_cast<std::byte>((1 << width) - 1);
}

std::optional<Bytes> Unpack(const Shape& shape, Bytes raw) {
  if (shape.type == ElementType::kBool) return UnpackBooleans(shape.elements(), raw);
  const int64_t size = std::ssize(raw);
  if (size != shape.bytes() && size != ByteSize(shape.type)) return std::nullopt;
  ClearSpareBits(shape.type, raw);
  return raw;
}

}  // namespace tenon::source
