#include "core/store/codec.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/strings/match.h"
#include "core/base/fingerprint.h"
#include "core/cache/files.h"
#include "core/ir/shape_inference.h"

namespace tenon::store {
namespace {

constexpr absl::string_view kMagic = "\x89Tenon\r\n";
constexpr size_t kMaxCopiedBytes = 4096;

struct Header {
  char magic[kMagic.size()];
  FileKind kind;
  char zeros[3];
  uint32_t version;
  uint64_t content_bytes;
};

static_assert(std::endian::native == std::endian::little && sizeof(Header) == 24);

template <typename T>
std::string BytesOf(const T& item) {
  return {reinterpret_cast<const char*>(&item), sizeof item};
}

absl::string_view ViewOf(const Literal& literal) {
  return {reinterpret_cast<const char*>(literal.bytes().data()), literal.bytes().size()};
}

const char* NameOf(FileKind kind) {
  if (kind == FileKind::kCacheEntry) return "cache entry";
  return kind == FileKind::kSnapshot ? "snapshot" : "saved executable";
}

}  // namespace

std::optional<FileKind> KindOf(absl::string_view bytes) {
  if (bytes.size() <= kMagic.size() || !absl::StartsWith(bytes, kMagic)) return std::nullopt;
  return static_cast<FileKind>(bytes[kMagic.size()]);
}

std::string& Encoder::Tail() {
  if (pieces_.empty() || !std::holds_alternative<std::string>(pieces_.back())) {
    pieces_.emplace_back();
  }
  return std::get<std::string>(pieces_.back());
}

std::vector<absl::string_view> Encoder::Views() const {
  std::vector<absl::string_view> views;
  for (const Piece& piece : pieces_) {
    const auto* text = std::get_if<std::string>(&piece);
    views.push_back(text != nullptr ? absl::string_view(*text) : ViewOf(std::get<Literal>(piece)));
  }
  return views;
}

void Encoder::PutInteger(int64_t number) {
  std::string& bytes = Tail();
  uint64_t bits = static_cast<uint64_t>(number) << 1 ^ static_cast<uint64_t>(number >> 63);
  for (; bits >= 0x80; bits >>= 7) bytes.push_back(static_cast<char>(bits | 0x80));
  bytes.push_back(static_cast<char>(bits));
}

void Encoder::Put(double number) { Put(std::bit_cast<int64_t>(number)); }

void Encoder::Put(absl::string_view text) {
  Put(text.size());
  Tail().append(text.data(), text.size());
}

void Encoder::Put(const Shape& shape) { (*this)(shape.type, shape.dims, shape.minor_to_major); }

void Encoder::Put(const Literal& literal) {
  Put(literal.shape());
  if (literal.bytes().size() <= kMaxCopiedBytes) return Put(ViewOf(literal));
  Put(literal.bytes().size());
  pieces_.emplace_back(literal);
}

void Encoder::Nest(Encoder part) {
  Put(TotalSize(part.Views()));
  for (Piece& piece : part.pieces_) pieces_.push_back(std::move(piece));
}

std::vector<absl::string_view> Encoder::Seal(FileKind kind) {
  Header header = {.kind = kind, .version = kVersion, .content_bytes = TotalSize(Views())};
  kMagic.copy(header.magic, kMagic.size());
  pieces_.emplace_front(BytesOf(header));
  pieces_.emplace_back(BytesOf(HashPieces(Views())));
  return Views();
}

absl::StatusOr<Decoder> Decoder::Open(absl::string_view file, FileKind kind) {
  if (KindOf(file) != kind) return InvalidArgument("it is not a ", NameOf(kind), " of Tenon's");
  constexpr size_t kFrameBytes = sizeof(Header) + sizeof(Fingerprint);
  if (file.size() < kFrameBytes) return absl::DataLossError("it is cut short");
  Header header;
  std::memcpy(&header, file.data(), sizeof header);
  if (header.version < 1 || header.version > kVersion) {
    return Unimplemented("it is a ", NameOf(kind), " of format ", header.version,
                         ", and this Tenon reads formats 1 to ", kVersion);
  }
  const size_t found = file.size() - kFrameBytes;
  if (found != header.content_bytes) {
    return absl::DataLossError(
        absl::StrCat(found < header.content_bytes ? "it is cut short" : "it is too long",
                     ": expected ", header.content_bytes, " bytes of content, got ", found));
  }
  const absl::string_view covered = file.substr(0, sizeof header + found);
  if (BytesOf(HashPieces({&covered, 1})) != file.substr(covered.size())) {
    return absl::DataLossError("it is damaged: its checksum does not match");
  }
  return Decoder(covered.substr(sizeof header), header.version);
}

void Decoder::Require(bool condition, absl::string_view complaint) {
  if (condition || !ok()) return;
  status_ = InvalidArgument("it is malformed: ", complaint);
  rest_ = {};
}

absl::Status Decoder::Finish() {
  Require(rest_.empty(), "bytes are left over");
  return status_;
}

int64_t Decoder::TakeInteger() {
  uint64_t bits = 0;
  for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(rest_.front());
    rest_.remove_prefix(1);
    bits |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return static_cast<int64_t>(bits >> 1 ^ -(bits & 1));
  }
  Require(false, "a number does not end");
  return 0;
}

size_t Decoder::TakeIndex(size_t size) {
  const auto index = static_cast<uint64_t>(TakeInteger());
  Require(index < size, "a length or a position is out of range");
  return ok() ? index : 0;
}

void Decoder::Take(double& number) { number = std::bit_cast<double>(TakeInteger()); }

void Decoder::Take(absl::string_view& text) {
  const size_t size = TakeCount();
  Require(size <= rest_.size(), "a string does not end");
  text = rest_.substr(0, size);
  rest_.remove_prefix(text.size());
}

void Decoder::Take(std::string& text) {
  absl::string_view view;
  Take(view);
  text.assign(view.data(), view.size());
}

void Decoder::Take(Shape& shape) {
  (*this)(shape.type, shape.dims, shape.minor_to_major);
  if (ok()) Fail(CheckShape(shape));
  if (!ok() || shape.minor_to_major.empty()) return;
  Require(std::ranges::is_permutation(shape.minor_to_major, Sequence(shape.rank())),
          "a layout does not list each axis once");
}

void Decoder::Take(Literal& literal) {
  Shape shape;
  absl::string_view bytes;
  (*this)(shape, bytes);
  if (!ok()) return;
  Require(shape.minor_to_major.empty() &&
              (bytes.size() == shape.bytes() || bytes.size() == ByteSize(shape.type)),
          "an array's bytes do not fit its shape");
  const auto* first = reinterpret_cast<const std::byte*>(bytes.data());
  if (ok()) literal = Literal(std::move(shape), {first, first + bytes.size()});
}

}  // namespace tenon::store
