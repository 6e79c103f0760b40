#include "npy.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "failure.h"

namespace tenon::tools {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr absl::string_view kMagic = "\x93NUMPY";

struct TypeCode {
  TenonType type;
  absl::string_view code;
};

constexpr TypeCode kTypeCodes[] = {
    {TENON_TYPE_BOOL, "b1"}, {TENON_TYPE_I8, "i1"},    {TENON_TYPE_I16, "i2"},
    {TENON_TYPE_I32, "i4"},  {TENON_TYPE_I64, "i8"},   {TENON_TYPE_U8, "u1"},
    {TENON_TYPE_U16, "u2"},  {TENON_TYPE_U32, "u4"},   {TENON_TYPE_U64, "u8"},
    {TENON_TYPE_F16, "f2"},  {TENON_TYPE_F32, "f4"},   {TENON_TYPE_F64, "f8"},
    {TENON_TYPE_C64, "c8"},  {TENON_TYPE_C128, "c16"}, {TENON_TYPE_TF32, "f4"}};

std::string CodeOf(int32_t type) {
  const auto* known = std::ranges::find(kTypeCodes, type, &TypeCode::type);
  return known != std::end(kTypeCodes) ? std::string(known->code)
                                       : absl::StrCat("V", tenon_type_size(type));
}

int32_t TypeOf(absl::string_view code, int32_t expected) {
  // ml_dtypes gives float8_e5m2 the code "f1".
  if (code == CodeOf(expected) || (code == "f1" && expected == TENON_TYPE_F8E5M2)) return expected;
  const auto* known = std::ranges::find(kTypeCodes, code, &TypeCode::code);
  if (known == std::end(kTypeCodes)) {
    Fail("expected elements of type ", tenon_type_name(expected), ", got NumPy's '", code, "'");
  }
  return known->type;
}

struct Header {
  std::optional<absl::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<std::vector<int64_t>> shape;
};

// Reads the Python dictionary that describes the array.
class HeaderParser {
 public:
  explicit HeaderParser(absl::string_view text) : rest_(text) {}

  Header Parse() {
    Header header;
    ReadList("{", "}", [&] { ReadEntry(header); });
    if (!header.descr || !header.fortran_order || !header.shape) {
      Fail("the .npy header lacks descr, fortran_order or shape");
    }
    return header;
  }

 private:
  bool Accept(absl::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return absl::ConsumePrefix(&rest_, token);
  }

  void Expect(absl::string_view token) {
    if (!Accept(token)) Fail("the .npy header is malformed: expected ", token);
  }

  template <typename ReadItem>
  void ReadList(absl::string_view open, absl::string_view close, const ReadItem& read_item) {
    Expect(open);
    while (!Accept(close)) {
      read_item();
      if (!Accept(",")) return Expect(close);
    }
  }

  absl::string_view Take(size_t size) {
    const absl::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  absl::string_view ReadString() {
    const char* quote = Accept("\"") ? "\"" : (Expect("'"), "'");
    const absl::string_view text = Take(rest_.find(quote));
    Expect(quote);
    return text;
  }

  int64_t ReadSize() {
    int64_t size = 0;
    if (!absl::SimpleAtoi(Take(rest_.find_first_not_of("0123456789")), &size)) {
      Fail("the .npy header is malformed: expected a size");
    }
    Accept("L");  // From Python 2.
    return size;
  }

  void ReadEntry(Header& header) {
    const absl::string_view key = ReadString();
    Expect(":");
    if (key == "descr") {
      if (Accept("[")) Fail("arrays of records are not supported");
      header.descr = ReadString();
    } else if (key == "fortran_order") {
      header.fortran_order = Accept("True");
      if (!*header.fortran_order) Expect("False");
    } else if (key == "shape") {
      header.shape.emplace();
      ReadList("(", ")", [&] { header.shape->push_back(ReadSize()); });
    } else {
      Fail("the .npy header has an unknown key '", key, "'");
    }
  }

  absl::string_view rest_;
};

// Removes everything before the data from `rest`, and returns the dictionary's text.
absl::string_view TakeHeader(absl::string_view& rest) {
  if (!absl::ConsumePrefix(&rest, kMagic)) Fail("not a .npy file");
  const auto take = [&](size_t size) {
    if (rest.size() < size) Fail("the file ends inside its .npy header");
    const absl::string_view taken = rest.substr(0, size);
    rest.remove_prefix(size);
    return taken;
  };
  const int version = static_cast<uint8_t>(take(2)[0]);
  if (version < 1 || version > 3) Fail(".npy version ", version, " is not supported");
  uint32_t length = 0;
  take(version == 1 ? 2 : 4).copy(reinterpret_cast<char*>(&length), sizeof length);
  return take(length);
}

void CheckSize(const HostArray& array, size_t actual) {
  // Empty axes count as 1, so that no stride overflows either.
  auto bound = static_cast<int64_t>(tenon_type_size(array.type));
  for (const int64_t size : array.dims) {
    if (__builtin_mul_overflow(bound, std::max<int64_t>(size, 1), &bound)) {
      Fail(ToString(array.shape()), " is too large");
    }
  }
  const size_t expected = array.element_count() * tenon_type_size(array.type);
  if (actual != expected) {
    Fail(ToString(array.shape()), " takes ", expected, " bytes, but the file holds ", actual);
  }
}

void SwapBytes(HostArray& array) {
  const bool is_complex = array.type == TENON_TYPE_C64 || array.type == TENON_TYPE_C128;
  const auto width = static_cast<ptrdiff_t>(tenon_type_size(array.type) / (is_complex ? 2 : 1));
  for (auto number = array.bytes.begin(); number != array.bytes.end(); number += width) {
    std::reverse(number, number + width);
  }
}

}  // namespace

bool IsNumpyType(int32_t type) { return CodeOf(type)[0] != 'V'; }

std::vector<int64_t> NpyDims(absl::string_view file) {
  return *HeaderParser(TakeHeader(file)).Parse().shape;
}

HostArray ParseNpy(std::string file, int32_t expected_type) {
  absl::string_view rest = file;
  const Header header = HeaderParser(TakeHeader(rest)).Parse();
  const absl::string_view descr = *header.descr;
  const bool is_big_endian = descr.substr(0, 1) == ">";
  const absl::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  HostArray array = {TypeOf(code, expected_type), *header.shape, *header.fortran_order};
  CheckSize(array, rest.size());
  file.erase(0, file.size() - rest.size());
  array.bytes = std::move(file);
  if (is_big_endian) SwapBytes(array);
  if (array.type == TENON_TYPE_BOOL) {
    for (char& byte : array.bytes) byte = byte != 0 ? 1 : 0;
  }
  return array;
}

std::string NpyHeader(const HostArray& array) {
  // A token becomes an empty array of bool, as in JAX.
  if (array.type == TENON_TYPE_TOKEN) return NpyHeader({TENON_TYPE_BOOL, {0}});
  std::string text =
      absl::StrCat("{'descr': '", tenon_type_size(array.type) > 1 ? "<" : "|", CodeOf(array.type),
                   "', 'fortran_order': ", array.column_major ? "True" : "False", ", 'shape': (",
                   absl::StrJoin(array.dims, ", "), array.dims.size() == 1 ? "," : "", "), }");
  constexpr size_t kAlignment = 64;
  constexpr size_t kPrefixBytes = kMagic.size() + 4;
  text.append(kAlignment - 1 - (kPrefixBytes + text.size()) % kAlignment, ' ').push_back('\n');
  const std::string version_and_length = {1, 0, static_cast<char>(text.size() & 0xff),
                                          static_cast<char>(text.size() >> 8)};
  return absl::StrCat(kMagic, version_and_length, text);
}

}  // namespace tenon::tools
