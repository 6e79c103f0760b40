// An attribute is a byte each for its kind and type, its name and its bytes after their sizes, and
// its items after their count.
#include "core/ir/ops/call_attributes.h"

namespace tenon {
namespace {

using Kind = CallAttribute::Kind;
using Size = uint32_t;

constexpr int kMaxDepth = 256;

void AppendSize(size_t count, std::string& packed) {
  const auto size = static_cast<Size>(count);
  packed.append(reinterpret_cast<const char*>(&size), sizeof size);
}

void Append(const CallAttribute& attribute, std::string& packed) {
  packed += {static_cast<char>(attribute.kind), static_cast<char>(attribute.type)};
  AppendSize(attribute.name.size(), packed);
  packed += attribute.name;
  AppendSize(attribute.bytes.size(), packed);
  packed.append(attribute.bytes.begin(), attribute.bytes.end());
  AppendSize(attribute.items.size(), packed);
  for (const CallAttribute& item : attribute.items) Append(item, packed);
}

bool HasWholeElements(const CallAttribute& attribute) {
  if (attribute.kind != Kind::kScalar && attribute.kind != Kind::kArray) return true;
  if (attribute.type == ElementType::kInvalid || attribute.type > kLastElementType) return false;
  const size_t size = ByteSize(attribute.type);
  if (size == 0) return false;
  return attribute.kind == Kind::kScalar ? attribute.bytes.size() == size
                                         : attribute.bytes.size() % size == 0;
}

class Unpacker {
 public:
  explicit Unpacker(absl::string_view packed) : rest_(packed) {}

  CallAttribute TakeAttribute(int depth) {
    CallAttribute attribute;
    attribute.kind = static_cast<Kind>(Take<uint8_t>());
    attribute.type = static_cast<ElementType>(Take<uint8_t>());
    attribute.name = std::string(TakeBytes(Take<Size>()));
    const absl::string_view bytes = TakeBytes(Take<Size>());
    attribute.bytes.assign(bytes.begin(), bytes.end());
    is_sound_ &= depth < kMaxDepth && attribute.kind <= Kind::kList && HasWholeElements(attribute);
    for (Size count = Take<Size>(); count > 0 && is_sound_; --count)
      attribute.items.push_back(TakeAttribute(depth + 1));
    return attribute;
  }

  bool has_ended_well() const { return is_sound_ && rest_.empty(); }

 private:
  absl::string_view TakeBytes(size_t size) {
    is_sound_ &= size <= rest_.size();
    const absl::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(bytes.size());
    return bytes;
  }

  template <typename Number>
  Number Take() {
    Number number = 0;
    TakeBytes(sizeof number).copy(reinterpret_cast<char*>(&number), sizeof number);
    return number;
  }

  absl::string_view rest_;
  bool is_sound_ = true;
};

}  // namespace

std::string Pack(const CallAttribute& dictionary) {
  std::string packed;
  Append(dictionary, packed);
  return packed;
}

absl::StatusOr<CallAttribute> UnpackCallAttributes(absl::string_view packed) {
  if (packed.empty()) return CallAttribute{.kind = Kind::kDictionary};
  Unpacker unpacker(packed);
  CallAttribute dictionary = unpacker.TakeAttribute(0);
  if (unpacker.has_ended_well() && dictionary.kind == Kind::kDictionary) return dictionary;
  return InvalidArgument("its packed attributes are damaged");
}

}  // namespace tenon
