// The tables that the ops of MLIR bytecode refer to: strings, attributes, locations and types.
#pragma once

#include <vector>

#include "core/import/bytecode/cursor.h"
#include "core/import/source_module.h"

namespace tenon::source {

// Decodes each entry when it is first used. One that Tenon does not know becomes an opaque
// attribute or an unsupported type. No method returns null, even after an error.
class BytecodeTables {
 public:
  explicit BytecodeTables(Module& module) : module_(module) {}

  void LoadStrings(Cursor section);
  void LoadEntries(Cursor offsets, Cursor data, const std::vector<absl::string_view>& dialects);

  // `in` is where the index was read, and takes the blame for a bad one.
  absl::string_view StringAt(Cursor& in, uint64_t index) const;
  const Attribute* AttributeAt(Cursor& in, uint64_t index);
  const Type* TypeAt(Cursor& in, uint64_t index);

  // Each reads an index and looks it up.
  const Attribute* ReadAttribute(Cursor& in) { return AttributeAt(in, in.VarInt()); }
  const Type* ReadType(Cursor& in) { return TypeAt(in, in.VarInt()); }
  const Place* ReadPlace(Cursor& in);

 private:
  struct EncodedItem {
    absl::string_view dialect;
    Cursor data;
    bool is_text;  // Its dialect had no encoding for it.
    const Attribute* attribute = nullptr;
    const Place* place = nullptr;
    const Type* type = nullptr;
  };

  // Whether entry `index` exists and may be decoded at this depth.
  bool CanDecode(Cursor& in, uint64_t index, size_t size, absl::string_view what) const;

  const Attribute* DecodeBuiltinAttribute(Cursor in);
  const Attribute* DecodeVhloAttribute(Cursor in);
  // These are in shardings.cc.
  const Attribute* DecodeShardyAttribute(Cursor in);
  const Attribute* ReadShardyText(Cursor in);
  const Attribute* DecodeVhloMeshAttribute(uint64_t code, Cursor in);
  const Attribute* ReadOptionalAttribute(Cursor& in);  // An empty list if there is none.

  const Attribute* ReadItems(Cursor& in, bool named);
  const Attribute* ReadNumber(Cursor& in);
  const Attribute* ReadRawArray(Cursor& in, const Type& type);
  const Attribute* ReadEnumerator(Cursor& in, std::span<const char* const> names, int first);
  void DecodePlace(Cursor in, Place& place);

  const Type* DecodeType(const EncodedItem& entry);
  const Type* DecodeBuiltinType(Cursor in);
  const Type* DecodeVhloType(Cursor in);
  const Type* ReadQuantizedType(Cursor& in, bool per_axis);
  const Type* ReadTensorType(Cursor& in, bool has_encoding);
  const Type* ReadFunctionType(Cursor& in);
  std::vector<const Type*> ReadTypes(Cursor& in);

  Module& module_;
  std::vector<absl::string_view> strings_;
  std::vector<EncodedItem> attributes_;
  std::vector<EncodedItem> types_;
  int depth_ = 0;
};

}  // namespace tenon::source
