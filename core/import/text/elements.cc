#include "core/import/text/elements.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace tenon::source {
namespace {

// MLIR spells a tf32 in 19 bits, which are the high bits of the f32 that stores it.
constexpr int kTf32Padding = 13;

std::optional<uint64_t> ParseUnsigned(absl::string_view digits, int base, int bits) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (error != std::errc() || end != digits.end()) return std::nullopt;
  return bits < 64 && value >> bits != 0 ? std::nullopt : std::optional(value);
}

std::optional<uint64_t> FloatBits(absl::string_view token, ElementType type) {
  if (absl::ConsumePrefix(&token, "0x")) {
    const int padding = type == ElementType::kTF32 ? kTf32Padding : 0;
    const std::optional<uint64_t> bits = ParseUnsigned(token, 16, BitWidth(type) - padding);
    return bits ? std::optional(*bits << padding) : std::nullopt;
  }
  double value = 0;
  if (token.find('x') != token.npos || !absl::SimpleAtod(token, &value)) return std::nullopt;
  return EncodeFloat(type, value);
}

// As in MLIR, a signed type also takes the unsigned spelling of its bits.
std::optional<uint64_t> IntegerBits(absl::string_view token, ElementType type) {
  const bool negative = absl::ConsumePrefix(&token, "-");
  absl::ConsumePrefix(&token, "+");
  const int base = absl::ConsumePrefix(&token, "0x") ? 16 : 10;
  const int width = BitWidth(type);
  const std::optional<uint64_t> magnitude = ParseUnsigned(token, base, width);
  if (!magnitude || !negative) return magnitude;
  if (*magnitude > (IsUnsigned(type) ? 0 : uint64_t{1} << (width - 1))) return std::nullopt;
  return -*magnitude & (~uint64_t{0} >> (64 - width));
}

void ReadAxis(TextScanner& in, const Shape& shape, int axis, std::vector<std::byte>& bytes) {
  if (axis == shape.rank()) return ReadElement(in, shape.type, bytes);
  const size_t start = in.Offset();
  int64_t count = 0;
  in.List("[", "]", [&] {
    ReadAxis(in, shape, axis + 1, bytes);
    ++count;
  });
  if (count != shape.dims[axis]) {
    in.Fail(start, absl::StrCat("expected ", shape.dims[axis], " elements along axis ", axis,
                                " of ", ToString(shape), ", got ", count));
  }
}

}  // namespace

uint64_t ReadElementBits(TextScanner& in, ElementType type) {
  if (type == ElementType::kBool && in.AcceptWord("true")) return 1;
  if (type == ElementType::kBool && in.AcceptWord("false")) return 0;
  const size_t start = in.Offset();
  const absl::string_view token = in.Number();
  if (!in.ok()) return 0;
  const auto bits = IsFloat(type) ? FloatBits(token, type) : IntegerBits(token, type);
  if (!bits) in.Fail(start, absl::StrCat(token, " is not a value of type ", TypeName(type)));
  return bits.value_or(0);
}

void ReadElement(TextScanner& in, ElementType type, Bytes& bytes, BitsReader read_bits) {
  if (IsComplex(type)) {
    in.Expect("(");
    ReadElement(in, ComponentType(type), bytes, read_bits);
    in.Expect(",");
    ReadElement(in, ComponentType(type), bytes, read_bits);
    return in.Expect(")");
  }
  const uint64_t bits = read_bits(in, type);
  const auto* first = reinterpret_cast<const std::byte*>(&bits);
  bytes.insert(bytes.end(), first, first + ByteSize(type));
}

std::string ReadHexString(TextScanner& in) {
  const size_t start = in.Offset();
  absl::string_view digits = in.RawString();
  if (absl::ConsumePrefix(&digits, "0x") && digits.size() % 2 == 0 &&
      std::ranges::all_of(digits, absl::ascii_isxdigit)) {
    return absl::HexStringToBytes(digits);
  }
  in.Fail(start, "expected \"0x\" and then pairs of hexadecimal digits");
  return {};
}

Attribute* ReadDenseElements(TextScanner& in, Module& module, const Type& type) {
  if (type.kind == Type::Kind::kUnsupported) return module.NewOpaque(type.problem);
  const Shape& shape = type.shape;
  const size_t start = in.Offset();
  if (type.kind != Type::Kind::kValue || shape.type == ElementType::kToken) {
    in.Fail(start, "a constant must have a tensor type");
    return module.NewOpaque();
  }
  in.Expect("<");
  Attribute* array = nullptr;
  if (in.Peek() == '"') {
    const std::string bytes = ReadHexString(in);
    array = module.NewRawArray(type, bytes);
    if (!array) in.Fail(start, absl::StrCat(bytes.size(), " bytes do not make ", ToString(shape)));
  } else {
    std::vector<std::byte> bytes;
    if (in.Peek() == '[') {
      ReadAxis(in, shape, 0, bytes);
    } else if (in.Peek() != '>' || shape.elements() > 0) {
      ReadElement(in, shape.type, bytes);
    }
    array = module.NewArray(Literal(shape, std::move(bytes)));
  }
  in.Expect(">");
  return in.ok() ? array : module.NewOpaque();
}

}  // namespace tenon::source
