// The syntax tree of a PTX module. Its views point into the module's text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cuda_standin::ptx {

struct Type {
  enum Kind { kBits, kUnsigned, kSigned, kFloat, kBFloat, kPredicate };
  Kind kind = kBits;
  int bits = 0;         // Of both halves together, if packed.
  bool packed = false;  // Two 16-bit values, such as f16x2.

  bool wide() const { return bits == 64; }
  bool is_signed() const { return kind == kSigned; }
  bool is_float() const { return kind == kFloat || kind == kBFloat; }
  Type element() const { return packed ? Type{kind, 16} : *this; }
};

inline constexpr Type kB32{Type::kBits, 32};
inline constexpr Type kF32{Type::kFloat, 32};
inline constexpr Type kPred{Type::kPredicate, 1};

enum class Space : uint8_t { kGeneric, kGlobal, kShared, kLocal, kParam, kRegister };

struct Operand {
  // A list is {a, b}, (a, b) or a|b.
  enum Kind { kName, kNumber, kAddress, kList };
  Kind kind = kName;
  std::string_view text;
  bool negated = false;  // !predicate or -number.
  int64_t offset = 0;    // Added to a name.
  std::vector<Operand> items;
};

struct Variable {
  Space space = Space::kRegister;
  Type type;
  std::string_view name;
  uint64_t alignment = 1;
  uint64_t count = 1;  // Elements of an array, or registers of a range such as %r<9>.
  bool is_range = false;
  bool is_extern = false;
  std::vector<Operand> initial;

  uint64_t bytes() const { return count * type.bits / 8; }
};

struct Statement {
  enum Kind { kInstruction, kLabel, kBranchTargets, kDeclaration, kOpenScope, kCloseScope };
  Kind kind = kInstruction;
  int line = 0;
  std::string_view text;  // An opcode with its modifiers, or a label.
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  std::vector<Variable> variables;
};

struct Function {
  std::string_view name;
  bool is_entry = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  std::vector<uint32_t> max_threads;       // .maxntid
  std::vector<uint32_t> required_threads;  // .reqntid
  std::vector<Statement> body;
};

struct Syntax {
  int version = 0;               // 87 for 8.7.
  int target = 0;                // 90 for sm_90.
  bool target_is_exact = false;  // sm_90a runs on no later device.
  std::vector<Variable> variables;
  std::vector<Function> functions;  // Only those with a body.
};

Syntax Parse(std::string_view text);

std::optional<Type> TypeNamed(std::string_view name);
std::optional<Space> SpaceNamed(std::string_view name);

// The bits of a literal when it is used as `type`.
uint64_t LiteralBits(const Operand& number, Type type, int line);

// Throws CUDA_ERROR_INVALID_PTX.
[[noreturn]] void Reject(int line, const std::string& message);

}  // namespace cuda_standin::ptx
