#include "core/import/bytecode/cursor.h"

#include <bit>

namespace tenon::source {

uint8_t Cursor::Byte() {
  const absl::string_view byte = Bytes(1);
  return byte.empty() ? 0 : byte[0];
}

absl::string_view Cursor::Bytes(uint64_t count) {
  const absl::string_view bytes = rest_.substr(0, CheckCount(count));
  rest_.remove_prefix(bytes.size());
  return bytes;
}

absl::string_view Cursor::NullTerminated() {
  const absl::string_view text = Bytes(rest_.find('\0'));
  Byte();
  return text;
}

Cursor Cursor::Section(uint8_t& id) {
  constexpr uint8_t kIsAligned = 0x80;
  const uint8_t header = Byte();
  id = header & ~kIsAligned;
  const uint64_t size = VarInt();
  if ((header & kIsAligned) != 0) {
    const uint64_t alignment = VarInt();
    if (!std::has_single_bit(alignment)) Fail("an alignment is not a power of two");
    Bytes(static_cast<uint64_t>(file_->bytes.data() - rest_.data()) & (alignment - 1));
  }
  return Part(size);
}

// The trailing zeros of the first byte say how many more bytes there are.
uint64_t Cursor::VarInt() {
  const uint8_t first = Byte();
  const int extra = std::countr_zero(first);
  const absl::string_view bytes = Bytes(extra);
  uint64_t value = 0;
  for (size_t i = bytes.size(); i-- > 0;) value = value << 8 | static_cast<uint8_t>(bytes[i]);
  if (!ok()) return 0;
  return first == 0 ? value : (value << 8 | first) >> (extra + 1);
}

int64_t Cursor::SignedVarInt() {
  const auto [magnitude, negative] = FlaggedVarInt();
  return static_cast<int64_t>(negative ? ~magnitude : magnitude);
}

Cursor::Flagged Cursor::FlaggedVarInt() {
  const uint64_t bits = VarInt();
  return {bits >> 1, (bits & 1) != 0};
}

uint64_t Cursor::CheckCount(uint64_t count) {
  if (count > rest_.size()) Fail("it ends too early");
  return ok() ? count : 0;
}

bool Cursor::CheckIndex(uint64_t index, uint64_t size, absl::string_view what) {
  if (index >= size && ok()) Fail(absl::StrCat("there is no ", what, " ", index));
  return ok();
}

void Cursor::Fail(absl::string_view cause) {
  if (!ok()) return;
  file_->status = InvalidArgument(file_->name, ": malformed bytecode at byte ",
                                  rest_.data() - file_->bytes.data(), ": ", cause);
}

}  // namespace tenon::source
