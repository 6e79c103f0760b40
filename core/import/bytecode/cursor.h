// Bounds-checked reads of the primitives of MLIR bytecode.
#pragma once

#include <cstdint>

#include "core/base/status.h"

namespace tenon::source {

// A file and the first error in it. After an error every read gives zero or nothing, so that
// callers run to completion without checking at each step.
struct BytecodeFile {
  absl::string_view bytes;
  absl::string_view name;
  absl::Status status = {};
};

// Reads through one part of a file.
class Cursor {
 public:
  struct Flagged {
    uint64_t value;
    bool flag;
  };

  Cursor(BytecodeFile& file, absl::string_view part) : file_(&file), rest_(part) {}

  bool ok() const { return file_->status.ok(); }
  bool AtEnd() const { return rest_.empty() || !ok(); }

  uint8_t Byte();
  absl::string_view Bytes(uint64_t count);
  absl::string_view Blob() { return Bytes(VarInt()); }
  absl::string_view NullTerminated();
  Cursor Part(uint64_t size) { return {*file_, Bytes(size)}; }
  Cursor Section(uint8_t& id);

  uint64_t VarInt();
  int64_t SignedVarInt();
  Flagged FlaggedVarInt();  // The flag is the lowest bit.
  // Checks the number of items that follow against the bytes that are left.
  uint64_t CheckCount(uint64_t count);
  uint64_t Count() { return CheckCount(VarInt()); }
  // Whether `index` is below `size`. It is an error if not.
  bool CheckIndex(uint64_t index, uint64_t size, absl::string_view what);

  void Fail(absl::string_view cause);

 private:
  BytecodeFile* file_;
  absl::string_view rest_;
};

}  // namespace tenon::source
